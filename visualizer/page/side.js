/** One side of a slice maps between the screen and the slice's cells. */

import { Axis } from "./axis.js";
import * as format from "./format.js";

/** @import { Part, Ruler } from "./api.js" */

/** A stretched axis gets this many pixels. A slice with missing values gets at least as many, for its hatching. */
const FINE = 512;

/** Parts of a side run from 0 to 1 as the screen does, downward or to the right. */
export class Side {
  /** @param {Pick<Part, "edges" | "positions" | "start" | "strides">} slice @param {number} index @param {Ruler} ruler @param {boolean} isUpright */
  constructor(slice, index, ruler, isUpright) {
    const edges = slice.edges[index];
    const first = edges[0];
    const last = edges[edges.length - 1];
    const isMirrored = last < first !== ruler.isDownward;
    this.index = index;
    this.start = slice.start[index];
    this.stride = slice.strides[index];
    this.length = Math.abs(last - first);
    /** Whether the indices run against the screen. */
    this.isFlipped = isMirrored !== isUpright;
    /** Where each cell ends, in the order of the indices. */
    this.ends = edges.slice(1).map((edge) => (edge - first) / (last - first));
    const isWhole = slice.positions[index].every((position, cell) => position === this.start + cell * this.stride);
    this.axis = new Axis(isMirrored ? [last, first] : [first, last], { title: format.withUnits(ruler), isWhole });
  }

  /** Converts between a part of the screen and a part in the order of the indices. @param {number} part */
  flip(part) {
    return this.isFlipped ? 1 - part : part;
  }

  /** @param {number} part */
  indexAt(part) {
    const cell = this.ends.findIndex((end) => end > this.flip(part));
    return this.start + (cell < 0 ? this.ends.length - 1 : cell) * this.stride;
  }

  /** Returns where the middle of the cell that covers an index lies, or NaN if none does. @param {number} index */
  partOf(index) {
    const cell = Math.floor((index - this.start) / this.stride);
    return this.flip(((this.ends[cell - 1] ?? 0) + this.ends[cell]) / 2);
  }

  /** Returns the cell that each pixel shows. @param {boolean} isHatched */
  pixels(isHatched) {
    const { ends } = this;
    const isEven = ends.every((end, cell) => Math.abs(end * ends.length - cell - 1) < 0.01);
    const cells = new Int32Array(isEven ? ends.length * (isHatched ? Math.ceil(FINE / ends.length) : 1) : FINE);
    for (let pixel = 0, cell = 0; pixel < cells.length; pixel++) {
      while (cell < ends.length - 1 && ends[cell] <= (pixel + 0.5) / cells.length) cell++;
      cells[pixel] = cell;
    }
    return this.isFlipped ? cells.reverse() : cells;
  }
}
