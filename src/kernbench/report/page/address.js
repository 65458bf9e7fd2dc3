// The view, as the part of the address after "#": reloading, sending it and Back all restore it.

const VIEW_KEYS = ["filter", "device", "row", "against", "clock"];
const FIXED = "fixed.";

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const fixed = [...given].filter(([key]) => key.startsWith(FIXED));
  return {
    ...Object.fromEntries(VIEW_KEYS.map((key) => [key, given.get(key) ?? ""])),
    fixed: new Map(fixed.map(([key, value]) => [key.slice(FIXED.length), value])),
  };
}

// The keystrokes of one filter make one step for Back.
function keepInAddress(view, isTyping) {
  const pairs = [...VIEW_KEYS.map((key) => [key, view[key]]), ...[...view.fixed].map(([k, v]) => [FIXED + k, v])];
  const hash = `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
  if (hash === location.hash) return;
  history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", hash);
}
