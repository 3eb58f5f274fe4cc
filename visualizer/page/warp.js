/** A slice of a curvilinear grid is drawn as an even grid of pixels, each of which knows the cell that covers it. */

import { OUTSIDE } from "./scale.js";
import { Side } from "./side.js";

/** @import { Part } from "./api.js" */

export class Warp {
  #slice;
  #axes;

  /** @param {Part} slice @param {NonNullable<Part["warp"]>} warp @param {number[]} axes The slice's two axes. */
  constructor(slice, { rulers, edges }, axes) {
    this.#slice = slice;
    this.#axes = axes;
    this.columns = edges[1].length - 1;
    this.sides = rulers.map((ruler, side) => {
      const pixels = { edges: [edges[side]], positions: [[NaN]], start: [0], strides: [1] };
      return new Side(pixels, 0, ruler, side === 0);
    });
  }

  /** Returns the value of each pixel. */
  values() {
    const { values, shapes } = this.#slice;
    return Float64Array.from(shapes.cells, (cell) =>
      cell < 0 ? OUTSIDE : values[cell] === OUTSIDE ? NaN : values[cell],
    );
  }

  /** Returns the indices of the cell that lies so far down and across the picture, if one does. @param {number[]} parts */
  cellAt(parts) {
    const [row, column] = this.sides.map((side, place) => side.indexAt(parts[place]));
    return this.#cellOf(this.#slice.shapes.cells[row * this.columns + column]);
  }

  /** Returns how far down and across the picture a cell lies, or NaN if it is not in it. @param {number[]} cell */
  partsOf(cell) {
    const { start, strides, count, shapes } = this.#slice;
    const [row, column] = this.#axes.map((axis) => Math.floor((cell[axis] - start[axis]) / strides[axis]));
    const columns = count[this.#axes[1]];
    const place = row >= 0 && column >= 0 && column < columns ? row * columns + column : NaN;
    const pixels = [shapes.cells.indexOf(place), shapes.cells.lastIndexOf(place)];
    if (pixels[0] < 0) return [NaN, NaN];
    const [first, last] = pixels.map((pixel) => [Math.floor(pixel / this.columns), pixel % this.columns]);
    return this.sides.map((side, axis) => side.partOf((first[axis] + last[axis]) / 2));
  }

  /** Returns the ranges of indices of all cells in a box on the screen, or null if it has none. @param {number[][]} spans */
  boxed(spans) {
    const [rows, columns] = this.sides.map((side, place) =>
      spans[place].map((part) => side.indexAt(part)).sort((a, b) => a - b),
    );
    const ranges = this.#axes.map(() => [Infinity, -Infinity]);
    for (let row = rows[0]; row <= rows[1]; row++) {
      for (const place of new Set(
        this.#slice.shapes.cells.subarray(row * this.columns + columns[0], row * this.columns + columns[1] + 1),
      )) {
        const cell = this.#cellOf(place);
        for (const [side, axis] of cell ? this.#axes.entries() : []) {
          const index = Number(cell?.[axis]);
          ranges[side] = [
            Math.min(ranges[side][0], index),
            Math.max(ranges[side][1], index + this.#slice.strides[axis]),
          ];
        }
      }
    }
    return Number.isFinite(ranges[0][0]) ? ranges : null;
  }

  /** @param {number} place The cell's place among the slice's values, or -1. */
  #cellOf(place) {
    if (place < 0) return undefined;
    const { start, strides, count } = this.#slice;
    const [upright, across] = this.#axes;
    const cell = [...start];
    cell[upright] += Math.floor(place / count[across]) * strides[upright];
    cell[across] += (place % count[across]) * strides[across];
    return cell;
  }
}
