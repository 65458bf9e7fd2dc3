// Every row's arithmetic rate against its intensity, under the device's ceilings.

function drawRoofline(onDevice, chosen, colourOf, choose) {
  const known = onDevice.filter((row) => row.flops && row.bytes);
  if (!known.length) {
    clear("roofline-chart", "No row here states its arithmetic; pass flops= to kernbench.");
    return;
  }
  const stride = Math.ceil(known.length / MOST_POINTS);
  const intensity = (row) => row.flops / row.bytes;
  const rate = (row) => row.flops / row.time / 1e9;
  const groups = groupBy(known, (row) => `${row.kernel} ${row.implementation}`);
  const kernels = distinct(known.map((row) => row.kernel));
  const points = [...groups].map(([label, group]) => {
    const symbol = SYMBOLS[kernels.indexOf(group[0].kernel) % SYMBOLS.length];
    const rows = group.filter((_, i) => i % stride === 0);
    return {
      rows, name: label, mode: "markers", x: rows.map(intensity), y: rows.map(rate),
      hovertext: rows.map((row) => hoverText(row, `${threeDigits(rate(row))} GFLOP/s`)),
      marker: {
        ...marking(rows, chosen, 8), color: colourOf(group[0]),
        symbol: rows.map((row) => symbol + (row.roofline.in_cache ? "-open" : "")),
      },
    };
  });
  const roofs = roofTraces(known, smallest(known.map(intensity)) / 2, largest(known.map(intensity)) * 2);
  const traces = [...roofs, ...points];
  const title = `FLOP per byte<br>open marks fit in the cache${stride > 1 ? `; one row in ${stride}` : ""}`;
  draw("roofline-chart", traces, {
    xaxis: axis(title, traces.flatMap((trace) => trace.x)),
    yaxis: axis("GFLOP/s", traces.flatMap((trace) => trace.y)),
    legend: { orientation: "h", y: -0.3, maxheight: 0.25 },
    height: 460,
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
      x, y: x.map((intensity) => Math.min(peak, intensity * bandwidth)), showlegend: false,
      mode: "lines+text", cliponaxis: false, textfont: { color: themed("--faint") },
      text: [`memory, ${threeDigits(bandwidth)} GB/s`, "", `${literal(row.dtypes[0] ?? "")} ${threeDigits(peak)} GFLOP/s`],
      textposition: ["middle right", "top center", "top left"],
      hovertext: `${threeDigits(bandwidth)} GB/s, ${threeDigits(peak)} GFLOP/s`,
      line: { color: themed("--faint"), width: 1.5 },
    };
  });
}
