// What every chart shares: the theme, axes, and Plotly's own reading of text as markup.

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross"];

function literal(text, longest = Infinity) {
  const cut = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return cut.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function colourAt(index) {
  const colours = themed("--series").split(/\s+/);
  return colours[index % colours.length];
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return groups;
}

// Logarithmic where the values span enough to need it, and otherwise from zero.
function axis(title, values, tickText = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 })) {
  const [low, high] = [smallest(values), largest(values)];
  if (!(low > 0) || high < 8 * low) return { title: { text: title }, rangemode: "tozero" };
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const steps = last - first > 4 ? [1] : last - first > 2 ? [1, 3] : [1, 2, 5];
  const tickvals = [];
  for (let power = first; power <= last; power++) {
    tickvals.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  return { title: { text: title }, type: "log", tickvals, ticktext: tickvals.map(tickText) };
}

const plainTime = (value) => seconds(value).replace(/\.0+ /, " ");

// Times stay in seconds, so a linear axis gets its ticks written out too.
function timeAxis(title, values, fromZero = true) {
  const made = axis(title, values, plainTime);
  if (made.type) return made;
  const [low, high] = [fromZero ? 0 : smallest(values), largest(values)];
  const rough = Math.max(high - low, high * 1e-3) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((size) => size * power >= rough);
  const tickvals = Array.from({ length: 9 }, (_, i) => (Math.floor(low / step) + i) * step);
  const [unit, size] = timeUnit(high);
  const ticktext = tickvals.map((value) => `${Number((value / size).toPrecision(6))} ${unit}`);
  return { ...made, tickvals, ticktext, rangemode: fromZero ? "tozero" : "normal" };
}

// One labelled line for each of `labels`, from the top down.
function listAxis(labels) {
  return {
    tickvals: labels.map((_, index) => index),
    ticktext: labels.map((label) => literal(label, 36)),
    range: [labels.length - 0.4, -0.6],
    showgrid: false,
  };
}

const listHeight = (count) => Math.max(200, 90 + 34 * count);

function clear(id, reason) {
  Plotly.purge(id);
  byId(id).style.height = "";
  byId(id).replaceChildren(element("p", { className: "empty" }, reason));
}

// A trace's `rows` are what its points stand for, and `choose` gets the one that is clicked.
function draw(id, traces, layout, choose) {
  const host = byId(id);
  host.querySelector(".empty")?.remove();
  const styled = (given) => ({ gridcolor: themed("--line"), zeroline: false, automargin: true, ...given });
  const whole = {
    height: 360,
    margin: { l: 10, r: 24, t: 26, b: 10 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: themed("--ink"), family: "system-ui, sans-serif" },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: themed("--faint"), activecolor: themed("--ink") },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    showlegend: true,
    hovermode: "closest",
    ...layout,
    xaxis: styled(layout.xaxis),
    yaxis: styled(layout.yaxis),
  };
  host.style.height = `${whole.height}px`;
  const modeBarButtons = [["toImage", "zoom2d", "pan2d", "autoScale2d"]];
  const data = traces.map(({ rows, ...trace }) => ({ hoverinfo: "text", ...trace }));
  Plotly.react(host, data, whole, { displaylogo: false, responsive: true, modeBarButtons });
  host.removeAllListeners("plotly_click");
  host.on("plotly_click", ({ points: [point] }) => {
    const row = traces[point.curveNumber].rows?.[point.pointNumber];
    if (row) choose?.(row);
  });
}

function hoverText(row, ...lines) {
  return [row.case, `${row.device} ${row.implementation}`, ...lines].map((l) => literal(l, 90)).join("<br>");
}
