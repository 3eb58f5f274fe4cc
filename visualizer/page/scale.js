/** Maps values to levels and colours, by the same rules as the visualizer's own pictures. */

import { Axis } from "./axis.js";
import * as format from "./format.js";

/** @import { DisplayOptions, Kind, Palette } from "./api.js" */

/** In a cut of a mesh or a curved slice, this stands for a place that no cell covers. */
export const OUTSIDE = -Infinity;

export class Scale {
  /**
   * Makes the scale for values whose own range is `own`. A logarithmic scale that would reach 0 starts six powers of
   * ten below its top instead.
   * @param {DisplayOptions} look @param {number[] | null} own @param {Palette} palette @param {Kind} kind
   */
  constructor(look, own, palette, kind) {
    const [low, high] = look.range ?? own ?? [0, 1];
    this.isLog = look.log && high > 0;
    this.low = this.isLog && low <= 0 ? Number(`1e${Math.ceil(Math.log10(high)) - 6}`) : low;
    this.high = high;
    this.colours = (palette.maps.find(({ name }) => name === look.colours) ?? palette.maps[0]).colours;
    this.noValue = palette.noValue;
    this.from = this.#warp(this.low);
    this.span = this.#warp(high) - this.from;
    this.axis = new Axis([this.low, high], { isLog: this.isLog });
    /** @type {string[]} How the scale differs from what was asked for, or hides values. */
    this.notes = [];
    // A scalar's chart has a scale of its own.
    if (kind === "scalar") return;
    if (look.log && !this.isLog) this.notes.push("Log is off, since the range has nothing above zero.");
    if (this.low !== low) this.notes.push(`Log cannot reach zero, so it starts at ${format.ends(this.axis.ends)[0]}.`);
    if (this.isLog && own && own[0] <= 0)
      this.notes.push(`Values at or below zero ${kind === "line" ? "are left out" : "have the lowest colour"}.`);
  }

  /** Values are halved, so that the span between two huge ones stays finite. @param {number} value */
  #warp(value) {
    return this.isLog ? Math.log(Math.max(value, Number.MIN_VALUE)) : value / 2;
  }

  /** Returns where a value lies on the scale, from 0 to 1, or NaN if it is not finite. @param {number} value */
  level(value) {
    if (!Number.isFinite(value)) return NaN;
    const level = (this.#warp(value) - this.from) / this.span;
    return level > 0 ? Math.min(level, 1) : 0;
  }

  /** @param {number} value */
  hasInside(value) {
    return this.low < value && value < this.high;
  }

  /** @param {number} level */
  value(level) {
    const warped = this.from + level * this.span;
    return this.isLog ? Math.exp(warped) : 2 * warped;
  }

  /** @param {number} level */
  colour(level) {
    return this.colours[Math.min(255, Math.floor(256 * level))];
  }
}

/** @param {number[][]} corners @param {number} level */
export function opacityAt(corners, level) {
  const after = corners.findIndex(([at]) => at > level);
  if (after < 1) return corners[after < 0 ? corners.length - 1 : 0][1];
  const [[from, low], [to, high]] = corners.slice(after - 1);
  return low + ((high - low) * (level - from)) / (to - from);
}

/** Packs each colour into the 32 bits of a canvas's pixel. @param {number[][]} colours */
function packColours(colours) {
  return new Uint32Array(new Uint8Array(colours.flatMap((colour) => [...colour, 255])).buffer);
}

/**
 * Paints the pixel at (x, y) with the colour of `values[rows[y] + columns[x]]`. Values that are not finite are hatched.
 * @param {HTMLCanvasElement} canvas @param {Scale} scale @param {Float64Array} values
 * @param {Int32Array} rows @param {Int32Array} columns @param {boolean} hasOutside Whether `OUTSIDE` is left clear.
 */
export function paint(canvas, scale, values, rows, columns, hasOutside) {
  const height = rows.length;
  const width = columns.length;
  if (canvas.height !== height || canvas.width !== width) {
    canvas.height = height;
    canvas.width = width;
  }
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const table = packColours([...scale.colours, scale.noValue, scale.noValue.map((channel) => channel >> 1)]);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const value = values[rows[y] + columns[x]];
      if (hasOutside && value === OUTSIDE) continue;
      const level = scale.level(value);
      pixels[y * width + x] = table[level >= 0 ? Math.min(255, (256 * level) | 0) : 256 + (((x + y) >> 3) & 1)];
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

/** @param {HTMLCanvasElement} canvas @param {Scale} scale */
export function paintBar(canvas, scale) {
  // A constant field has only the lowest colour.
  const colours = scale.low < scale.high ? scale.colours : scale.colours.map(() => scale.colours[0]);
  const image = new ImageData(new Uint8ClampedArray(packColours(colours).buffer), colours.length);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}
