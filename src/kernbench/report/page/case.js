// The charts of one case. `peers` are its rows, on every device.

const MOST_POINTS = 1500;
const MOST_PEERS = 24;

const clockedLabel = (row) => seriesOf(row) + (row.clock === "device" ? " (device)" : "");

function drawSamples(peers, colourOf) {
  const rows = peers.filter((row) => row.samples[row.clock]?.length);
  if (!rows.length) {
    clear("samples-chart", "The run was saved without samples; add --benchmark-save-data.");
    return;
  }
  const traces = rows.map((row, index) => ({
    type: "box", orientation: "h", x: row.samples[row.clock], y0: index,
    boxpoints: "all", pointpos: 0, jitter: 0.7, hoveron: "points",
    hovertext: row.samples[row.clock].map(seconds),
    line: { width: 1.5 }, marker: { color: colourOf(row), size: 4, opacity: 0.6 },
  }));
  draw("samples-chart", traces, {
    xaxis: timeAxis("", traces.flatMap((trace) => trace.x), false),
    yaxis: listAxis(rows.map(clockedLabel)),
    showlegend: false,
    height: Math.max(300, listHeight(rows.length)),
  });
}

function drawErrors(alike, colourOf, choose) {
  const rows = alike.filter((row) => row.error !== null);
  if (!rows.length) {
    clear("error-chart", "These rows were not checked against a reference.");
    return;
  }
  // A logarithmic axis has no zero, so exact results get the place one step left of the rest.
  const powers = rows.filter((row) => row.error).map((row) => Math.log10(row.error));
  const first = powers.length ? Math.floor(smallest(powers)) : 0;
  const last = powers.length ? Math.ceil(largest(powers)) : -1;
  const start = first - Number(powers.length < rows.length);
  const tickvals = Array.from({ length: last - start + 1 }, (_, i) => start + i);
  const styleOf = (row) => `${row.device} ${row.dtypes[0]}`;
  const styles = distinct(rows.map(styleOf));
  const groups = groupBy(rows, (row) => `${clockedLabel(row)} ${row.dtypes[0] ?? ""}`);
  const traces = [...groups].map(([label, group]) => ({
    rows: group, name: literal(label, 60), mode: "markers",
    x: group.map((row) => (row.error ? Math.log10(row.error) : start)),
    y: group.map((row) => row.time),
    hovertext: group.map((row) => hoverText(row, seconds(row.time), `error ${errorText(row.error)}`)),
    marker: { size: 11, color: colourOf(group[0]), symbol: SYMBOLS[styles.indexOf(styleOf(group[0])) % SYMBOLS.length] },
  }));
  const ticktext = tickvals.map((power) => (power < first ? "exact" : `1e${power}`));
  draw("error-chart", traces, {
    xaxis: { title: { text: "error" }, tickvals, ticktext, range: [start - 0.3, last + 0.3] },
    yaxis: timeAxis("", rows.map((row) => row.time)),
    height: 300,
  }, choose);
}

function drawClocks(peers, choose) {
  const rows = peers.filter((row) => row.device_time);
  const traces = [["device_time", "the device is busy"], ["wall", "a call and the wait for it"]].map(
    ([key, name], index) => ({
      rows, name, type: "bar", orientation: "h", x: rows.map((row) => row[key]), y: rows.map((_, i) => i),
      text: rows.map((row) => seconds(row[key])), textposition: "auto",
      hovertext: rows.map((row) => hoverText(row, seconds(row[key]), `launches: ${row.launches ?? "not traced"}`)),
      marker: { color: colourAt(index ? 7 : 0) },
    }));
  draw("clocks-chart", traces, {
    xaxis: timeAxis("", [0, ...traces.flatMap((trace) => trace.x)]),
    yaxis: listAxis(rows.map(seriesOf)),
    height: listHeight(1.5 * rows.length),
  }, choose);
}

function showLaunches(row) {
  byId("launches-title").textContent = `Launches of ${seriesOf(row)}`;
  const columns = [
    { title: "kernel or copy", value: (part) => part.name },
    { title: "per call", value: (part) => part.count, text: String },
    { title: "time", value: (part) => part.time, text: seconds },
  ];
  new Table("launches", columns, { page: 8, empty: "This row was not traced." }).show(row.breakdown);
}

function drawHistory(peers, runs, colourOf) {
  const rows = peers.filter((row) => row.history.length > 1);
  if (!rows.length) {
    clear("history-chart", "No earlier run timed these rows in the same way. Give several runs, oldest first.");
    return;
  }
  const about = ({ label, date, commit }) => [label, date.slice(0, 16).replace("T", " "), commit];
  const devices = distinct(rows.map((row) => row.device));
  const traces = rows.map((row) => ({
    name: literal(clockedLabel(row), 60), mode: "lines+markers",
    x: row.history.map(([run]) => run),
    y: row.history.map(([, time]) => time),
    hovertext: row.history.map(([run, time]) => hoverText(row, seconds(time), ...about(runs[run]))),
    line: { color: colourOf(row), dash: DASHES[devices.indexOf(row.device) % DASHES.length] },
  }));
  const tickvals = runs.map((_, index) => index).filter((index) => index % Math.ceil(runs.length / 12) === 0);
  const ticktext = tickvals.map((index) => literal(runs[index].label.replace(/\.json$/, ""), 14));
  const yaxis = timeAxis("", traces.flatMap((trace) => trace.y));
  draw("history-chart", traces, { xaxis: { tickvals, ticktext }, yaxis });
}

function drawRoofline(onDevice, choose) {
  const known = onDevice.filter((row) => row.flops && row.bytes);
  if (!known.length) {
    clear("roofline-chart", "No row here states its arithmetic; pass flops= to kernbench.");
    return;
  }
  const stride = Math.ceil(known.length / MOST_POINTS);
  const intensity = (row) => row.flops / row.bytes;
  const rate = (row) => row.flops / row.time / 1e9;
  const groups = groupBy(known, (row) => `${row.kernel} ${row.implementation}`);
  const points = [...groups].map(([label, group], index) => {
    const rows = group.filter((_, i) => i % stride === 0);
    return {
      rows, name: literal(label, 40), mode: "markers", x: rows.map(intensity), y: rows.map(rate),
      hovertext: rows.map((row) => hoverText(row, `${threeDigits(rate(row))} GFLOP/s`)),
      marker: {
        size: 8, color: colourAt(index),
        symbol: rows.map((row) => SYMBOLS[(index >> 3) % SYMBOLS.length] + (row.roofline.in_cache ? "-open" : "")),
      },
    };
  });
  const roofs = roofTraces(known, smallest(known.map(intensity)) / 2, largest(known.map(intensity)) * 2);
  const traces = [...roofs, ...points];
  const title = `FLOP per byte; open marks fit in the cache${stride > 1 ? `; one row in ${stride}` : ""}`;
  draw("roofline-chart", traces, {
    xaxis: axis(title, traces.flatMap((trace) => trace.x)),
    yaxis: axis("GFLOP/s", traces.flatMap((trace) => trace.y)),
    legend: { x: 1.02, y: 1 },
  }, choose);
}

function roofTraces(rows, low, high) {
  const measured = rows.filter((row) => row.roofline.bandwidth && row.roofline.peak_flops);
  const roofs = groupBy(measured, (row) => `${row.roofline.bandwidth} ${row.roofline.peak_flops}`);
  return [...roofs.values()].map(([row]) => {
    const [bandwidth, peak] = [row.roofline.bandwidth / 1e9, row.roofline.peak_flops / 1e9];
    const ridge = peak / bandwidth;
    const x = [Math.min(low, ridge / 4), ridge, Math.max(high, ridge * 4)];
    return {
      x, y: x.map((intensity) => Math.min(peak, intensity * bandwidth)), mode: "lines", showlegend: false,
      hovertext: `${threeDigits(bandwidth)} GB/s, ${threeDigits(peak)} GFLOP/s`,
      line: { color: themed("--faint"), width: 1.5 },
    };
  });
}
