/** Formats numbers and names for the page, and reads the numbers that the user types. */

import { clamp } from "./dom.js";
import { formatLocale } from "./vendor/libraries.js";

/** @import { Frame } from "./api.js" */

/** With a plain minus sign, any number on the page can be pasted into a box or a program. */
const locale = formatLocale({ decimal: ".", thousands: "", grouping: [], currency: ["", ""], minus: "-" });

/**
 * Writes a number with at least `least` digits, and with enough to tell it from one that is `span` away.
 * Digits before the point are never rounded to zeros.
 * @param {number} value @param {number} span @param {number} least
 */
export function number(value, span, least) {
  const size = Math.abs(value);
  const needed = Math.ceil(Math.log10(size / Math.abs(span))) + 1;
  const digits = Number.isFinite(needed) ? clamp(needed, least, 17) : least;
  if (size === 0) return "0";
  if (size < 0.99999e-4 || size >= 1e10) return locale.format(`.${digits - 1}~e`)(value);
  return locale.format(size >= 10 ** digits ? "d" : `.${digits}~r`)(value);
}

/**
 * Writes a value that lies within `range`, finely enough to place it there.
 * @param {number | null} value @param {number[] | null} range @param {string | null} units
 */
export function reading(value, range, units = null) {
  if (value === null || !Number.isFinite(value)) return "no value";
  const text = number(value, range ? (range[1] - range[0]) / 100 : 0, 7);
  return units ? `${text} ${units}` : text;
}

/** Writes the two ends of a range. @param {number[]} ends */
export function ends([low, high]) {
  return [low, high].map((end) => number(end, (high - low) / 10, low === high ? 7 : 4));
}

/** Returns the number that a text spells, or NaN. Fortran's `1d-3` is one, and `0,5` is not. @param {string} text */
export function parse(text) {
  const value = /^\s*[+-]?[\d.]+([ed][+-]?\d+)?\s*$/i.test(text) ? Number(text.replace(/d/i, "e")) : NaN;
  return Number.isFinite(value) ? value : NaN;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {number} bytesPerSecond */
export function rate(bytesPerSecond) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytesPerSecond)) / 10));
  return `${number(bytesPerSecond / 1024 ** power, 0, 3)} ${["B", "KiB", "MiB", "GiB"][power]}/s`;
}

/** @param {{name: string, units: string | null}} named */
export function withUnits({ name, units }) {
  return units ? `${name} (${units})` : name;
}

/**
 * Says where a cell lies on one axis. Positions that are `gap` apart read differently.
 * @param {import("./api.js").Ruler} ruler @param {number} index @param {number} position @param {number} gap
 */
export function place({ name, units }, index, position, gap) {
  if (position === index && !units) return `${name} = ${index}`;
  return `${name} = ${reading(position, [0, 10 * gap], units)} (index ${index})`;
}

/** The same for a mesh, whose cuts have no indices. @param {import("./api.js").Ruler} ruler @param {number} at @param {number} gap */
export function position({ name, units }, at, gap) {
  const unit = 10 ** Math.floor(Math.log10(gap));
  return `${name} = ${number(Math.round(at / unit) * unit, gap, 1)}${units ? ` ${units}` : ""}`;
}

/** Says what the length of a part's arrows stands for, if it has any. @param {import("./api.js").Part} part */
export function arrows({ longestArrow }) {
  return longestArrow === null ? "" : `longest arrow ${number(longestArrow, 0, 3)}`;
}

/** @param {Frame} frame */
export function quantity({ variable, components, component, whole }) {
  return components.length ? `${variable}, ${components[component ?? -1] ?? whole}` : variable;
}

/** Shortens a run's id to what a person can compare. @param {string} id */
export function run(id) {
  return id.slice(0, 8);
}

/** A time is written whole, but for the noise that adding up time steps leaves in its last digits. @param {number} at */
export function time(at) {
  return number(at, 0, 13);
}
