// Names in charts: short enough to fit, still distinct, and never read by Plotly as markup.

const isNarrow = matchMedia("(max-width: 640px)");
const literal = (text) => text.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function firstDifference(a, b) {
  let index = 0;
  while (index < a.length && a[index] === b[index]) index++;
  return index;
}

// A long label keeps its start, and the places at which it first differs from each of the others.
function shortLabels(labels, room) {
  const longest = isNarrow.matches ? Math.round(0.65 * room) : room;
  return labels.map((label) => {
    if (label.length <= longest) return literal(label);
    const forks = distinct(labels.filter((other) => other !== label).map((other) => firstDifference(label, other)));
    const late = forks.filter((fork) => fork >= longest - 4);
    const start = late.length ? Math.max(longest / 3, longest - 12 * late.length) : longest - 1;
    const isKept = (index) => index < start || forks.some((fork) => fork - 5 <= index && index < fork + 6);
    const kept = label.split("").map((sign, index) => (isKept(index) ? sign : "\0"));
    return literal(kept.join("").replace(/\0+/g, "…"));
  });
}

function hoverText(row, ...lines) {
  const cut = (line) => (line.length > 90 ? `${line.slice(0, 44)}…${line.slice(-45)}` : line);
  return [row.case, seriesOf(row), ...lines].map((line) => literal(cut(line))).join("<br>");
}
