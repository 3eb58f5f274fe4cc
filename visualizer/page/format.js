/** Formats numbers and names for the page. */

/** @param {number} value @param {number} digits */
export function number(value, digits) {
  const rounded = Number(value.toPrecision(digits));
  const isPlain = rounded === 0 || !Number.isFinite(rounded) || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e7);
  return isPlain ? String(rounded) : rounded.toExponential();
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {number} bytesPerSecond */
export function rate(bytesPerSecond) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytesPerSecond)) / 10));
  return `${number(bytesPerSecond / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB"][power]}/s`;
}

/** @param {import("./api.js").Ruler} ruler */
export function ruler({ name, units }) {
  return units ? `${name} (${units})` : name;
}

/** @param {import("./api.js").Frame} frame */
export function quantity({ variable, components, component }) {
  return components.length ? `${variable}, ${components[component ?? -1] ?? "magnitude"}` : variable;
}
