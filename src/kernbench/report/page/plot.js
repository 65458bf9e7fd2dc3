// What every chart shares: the theme, axes, and Plotly's own reading of text as markup.

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const isTouched = () => isNarrow.matches || matchMedia("(pointer: coarse)").matches;
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross"];

// An implementation keeps one colour in every chart, under every filter.
class Colours {
  constructor(rows) {
    const groups = [...groupBy(rows, Colours.nameOf)].sort(([, a], [, b]) => b.length - a.length);
    this.places = new Map(groups.map(([name], index) => [name, index]));
  }

  static nameOf(row) {
    return row.is_target ? row.implementation.replace("target=", "") : row.implementation;
  }

  // Past the theme's own, hues step by the golden angle, which keeps neighbours far apart.
  ofRows() {
    const own = themed("--series").split(/\s+/);
    return (row) => {
      const place = this.places.get(Colours.nameOf(row));
      return own[place] ?? `hsl(${((place * 137.508) % 360).toFixed(1)}, 60%, ${40 + 9 * (place % 3)}%)`;
    };
  }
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

// Ticks at the sizes that were measured, as many as fit.
function sizeAxis(title, sizes) {
  const made = axis(title, sizes);
  const placeOf = made.type ? Math.log : (size) => size;
  const descending = distinct(sizes).sort((a, b) => b - a);
  const texts = new Map(descending.map((size) => [size, size.toLocaleString("en", { maximumSignificantDigits: 15 })]));
  const span = placeOf(descending[0]) - (made.type ? placeOf(descending.at(-1)) : 0);
  const gap = span / (isNarrow.matches ? 12 : 24);
  const tickvals = [];
  for (const size of descending) {
    if (!tickvals.length || placeOf(tickvals[0]) - placeOf(size) >= gap) tickvals.unshift(size);
  }
  return { ...made, tickvals, ticktext: tickvals.map((size) => texts.get(size)) };
}

const plainTime = (value) => seconds(value).replace(/\.0+ /, " ");

// Times stay in seconds, so a linear axis gets its ticks written out too.
function timeAxis(values, fromZero = true) {
  const made = axis("", values, plainTime);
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

// One labelled line for each of `labels`, from the top down. `marked` is the chosen one's place.
function listAxis(labels, marked) {
  return {
    tickvals: labels.map((_, index) => index),
    ticktext: shortLabels(labels, 36).map((label, index) => (index === marked ? `<b>▸ ${label}</b>` : label)),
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
    // A finger on a chart must scroll the page.
    dragmode: isTouched() ? false : "zoom",
    ...layout,
    xaxis: styled(layout.xaxis),
    yaxis: styled(layout.yaxis),
  };
  host.style.height = `${whole.height}px`;
  const modeBarButtons = [["toImage", "zoom2d", "pan2d", "autoScale2d"]];
  const names = shortLabels(traces.map((trace) => trace.name ?? ""), 48);
  const data = traces.map(({ rows, ...trace }, i) => ({ hoverinfo: "text", ...trace, ...(trace.name && { name: names[i] }) }));
  Plotly.react(host, data, whole, { displaylogo: false, responsive: true, modeBarButtons, displayModeBar: isTouched() ? false : "hover" });
  host.removeAllListeners("plotly_click");
  host.on("plotly_click", ({ points: [point] }) => {
    const row = traces[point.curveNumber].rows?.[point.pointNumber];
    if (row) choose?.(row);
  });
}

// The size and outline of points, which single out the chosen row.
function marking(rows, chosen, size) {
  if (!rows.includes(chosen)) return { size };
  const each = (own, other) => rows.map((row) => (row === chosen ? own : other));
  return { size: each(size + 7, size), opacity: 1, line: { color: themed("--ink"), width: each(2, 0) } };
}
