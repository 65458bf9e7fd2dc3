// Figures as text, and text as elements. Nothing here parses a name as markup.
// Charts and filters work out figures of their own, so Python cannot word these beforehand.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const distinct = (values) => [...new Set(values)];
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value) ?? "none");
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return groups;
}

const seriesOf = (row) => `${row.device} ${row.implementation}`;

function threeDigits(value) {
  const rounded = Number(value.toPrecision(3));
  return rounded >= 1000 ? rounded.toLocaleString("en") : rounded.toPrecision(3);
}

function timeUnit(value) {
  const units = [["s", 1], ["ms", 1e-3], ["µs", 1e-6]];
  return units.find(([, size]) => value >= 0.9995 * size) ?? ["ns", 1e-9];
}

function seconds(value) {
  const [name, size] = timeUnit(value);
  return `${threeDigits(value / size)} ${name}`;
}

const ratio = (value) => `${threeDigits(value)}×`;
const errorText = (error) => (error ? error.toExponential(0) : "0");

const mostBy = (items, scoreOf) => items.reduce((a, b) => (scoreOf(b) > scoreOf(a) ? b : a));
