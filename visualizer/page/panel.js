/** A panel shows one slice with its ticks and its slider. It handles zooming, and finds the cell under the pointer. */

import { Axis, LABEL_HEIGHT, showTicks, widestOf } from "./axis.js";
import { clamp, copyOf, find, pointer, update, watchSize, write } from "./dom.js";
import * as format from "./format.js";
import { paint } from "./scale.js";

/** @import { Part, Ruler } from "./api.js" */
/** @import { Shown } from "./shown.js" */
/**
 * @typedef {object} Handlers
 * @property {(index: number) => void} slide
 * @property {(window: number[][] | null) => void} zoom
 * @property {(cell: number[]) => void} pin
 * @property {() => void} point
 */

/** A stretched axis gets this many pixels. A slice with missing values gets at least as many, for its hatching. */
const FINE = 512;

/** A shorter drag is a click. */
const DRAG_PX = 6;

/** The room for a tick's mark, and around the picture. */
const MARGIN = 6;

/** One side of a slice. Parts of it run from 0 to 1 as the screen does, downward or to the right. */
class Side {
  /** @param {Part} slice @param {number} index @param {Ruler} ruler @param {boolean} isUpright */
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

/** Returns the axis that a slice holds fixed, or null if the variable has only two. @param {Part} slice */
function cutOf({ role }) {
  return role.kind === "slice" ? role.cut : null;
}

/** @param {Float64Array} values */
function hasGaps(values) {
  for (let at = 0; at < values.length; at++) if (!Number.isFinite(values[at])) return true;
  return false;
}

export class Panel {
  element = copyOf("#panel");
  #canvas = find("canvas", HTMLCanvasElement, this.element);
  #slider = find("input", HTMLInputElement, this.element);
  #whole = find(".whole", HTMLButtonElement, this.element);
  #room = watchSize(find(".stage", HTMLElement, this.element), () => this.#layOut());
  /** @type {{shown: Shown, slice: Part, sides: Side[]} | undefined} The upright side comes first. */
  #drawn;
  /** What the present layout was made for. */
  #layout = "";
  /** @type {number[] | undefined} How far down and across the picture the pointer is. */
  #pointer;
  /** @type {number[] | undefined} Where the pointer was when the drag began. */
  #anchor;

  /** @param {Handlers} on */
  constructor(on) {
    const canvas = this.#canvas;
    const band = find(".band", HTMLElement, this.element);
    this.#slider.oninput = () => on.slide(this.#slider.valueAsNumber);
    this.#whole.onclick = () => on.zoom(null);
    canvas.onpointerdown = (event) => {
      this.#anchor = pointer(event, canvas).reverse();
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      this.#pointer = pointer(event, canvas).reverse();
      const [down, across] = this.#dragged(event) ?? [];
      band.hidden = !down || !this.#drawn?.shown.canBeRecut;
      if (down)
        band.style.inset = [down[0], 1 - across[1], 1 - down[1], across[0]].map((part) => `${100 * part}%`).join(" ");
      on.point();
    };
    canvas.onpointerup = (event) => {
      const dragged = this.#dragged(event);
      const cell = this.#anchor && this.#cellAt(this.#anchor);
      this.#anchor = undefined;
      band.hidden = true;
      if (dragged) on.zoom(this.#boxed(dragged));
      else if (cell) on.pin(cell);
    };
    canvas.onpointerleave = () => {
      this.#pointer = undefined;
      on.point();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      on.zoom(this.#scrolled(pointer(event, canvas).reverse(), event.deltaY > 0 ? 1.5 : 1 / 1.5));
    };
  }

  /**
   * Draws a slice. `asked` is the index that the user has moved the slider to, which the frame may not show yet.
   * @param {Shown} shown @param {Part} slice @param {number | null} asked
   */
  draw(shown, slice, asked) {
    const { frame, scale } = shown;
    const axes = [...frame.shape.keys()].filter((axis) => axis !== cutOf(slice));
    const sides = axes.map((axis, side) => new Side(slice, axis, frame.rulers[axis], side === 0));
    this.#drawn = { shown, slice, sides };
    this.#label(shown, slice, sides, asked);
    this.#layOut();
    const isHatched = hasGaps(slice.values);
    const [rows, columns] = sides.map((side) => side.pixels(isHatched));
    const rowStarts = rows.map((row) => row * slice.count[axes[1]]);
    paint(this.#canvas, scale, slice.values, rowStarts, columns);
  }

  /** Returns the indices of the cell under the pointer. */
  pointedCell() {
    return this.#pointer && this.#cellAt(this.#pointer);
  }

  remove() {
    this.element.remove();
  }

  /** @param {Shown} shown @param {Part} slice @param {Side[]} sides @param {number | null} asked */
  #label({ frame, probe, canBeRecut }, slice, sides, asked) {
    const cut = cutOf(slice);
    let title = frame.shape.join(" × ");
    if (cut !== null) {
      const [from, to] = slice.edges[cut];
      title = format.place(frame.rulers[cut], slice.start[cut], slice.positions[cut][0], to - from);
      update(this.#slider, {
        ariaLabel: `Slice on ${frame.rulers[cut].name}`,
        max: String(frame.shape[cut] - 1),
        value: String(asked ?? slice.start[cut]),
        disabled: !canBeRecut,
      });
    }
    update(this.#slider, { hidden: cut === null });
    const strides = sides.map(({ stride }) => stride);
    write("b", title, this.element);
    write(
      ".caption > span",
      strides.some((stride) => stride > 1) ? `thinned ${strides.join(" × ")}` : "",
      this.element,
    );
    update(this.#canvas, { ariaLabel: `${frame.variable}, ${title}` });
    update(this.#whole, {
      hidden: sides.every(({ index, start, stride }) => !start && slice.count[index] * stride >= frame.shape[index]),
      disabled: !canBeRecut,
    });
    const pin = find(".pin", HTMLElement, this.element);
    const [down, across] = sides.map((side) => side.partOf(probe?.[side.index] ?? NaN));
    update(pin, { hidden: Number.isNaN(down + across) || (cut !== null && probe?.[cut] !== slice.start[cut]) });
    if (!pin.hidden) Object.assign(pin.style, { top: `${100 * down}%`, left: `${100 * across}%` });
  }

  /** Makes the picture as large as fits beside its ticks. */
  #layOut() {
    if (!this.#drawn) return;
    const { shown, sides } = this.#drawn;
    const [upright, across] = sides;
    const isStretched = shown.stretches(sides.map(({ index }) => shown.frame.rulers[index]));
    const layout = JSON.stringify([this.#room, isStretched, upright.axis, across.axis]);
    if (layout === this.#layout) return;
    this.#layout = layout;
    const aspect = clamp(across.length / upright.length, 1 / 20, 20);
    const below = 2 * LABEL_HEIGHT + MARGIN;
    const tallest = Math.max(1, this.#room.height - below - MARGIN);
    const labels = widestOf(upright.axis.ticks(Infinity, true)) + MARGIN;
    const left = labels + LABEL_HEIGHT + 2;
    const widest = Math.max(1, this.#room.width - left - MARGIN);
    const width = Math.floor(isStretched ? widest : Math.min(widest, tallest * aspect));
    const height = Math.floor(isStretched ? tallest : Math.min(tallest, widest / aspect));
    const sheet = find(".sheet", HTMLElement, this.element);
    Object.assign(sheet.style, {
      width: `${width}px`,
      height: `${height}px`,
      left: `${Math.round(left + (widest - width) / 2)}px`,
      top: `${Math.round(MARGIN + (tallest - height) / 2)}px`,
    });
    sheet.style.setProperty("--labels", `${labels}px`);
    showTicks(find(".ticks.upright", HTMLElement, sheet), upright.axis.ticks(height, true), height, true);
    showTicks(find(".ticks.across", HTMLElement, sheet), across.axis.ticks(width, false), width, false);
    write(".title.upright", upright.axis.title, sheet);
    write(".title.across", across.axis.title, sheet);
  }

  /** @param {number[]} parts */
  #cellAt(parts) {
    const cell = this.#drawn && [...this.#drawn.slice.start];
    for (const [place, side] of this.#drawn?.sides.entries() ?? [])
      if (cell) cell[side.index] = side.indexAt(parts[place]);
    return cell;
  }

  /** Returns the spans that a drag covers, down and across, unless it is only a click. @param {PointerEvent} event */
  #dragged(event) {
    const now = pointer(event, this.#canvas).reverse();
    const spans = this.#anchor?.map((part, side) => [Math.min(part, now[side]), Math.max(part, now[side])]);
    const sizes = [this.#canvas.clientHeight, this.#canvas.clientWidth];
    return spans?.some(([from, to], side) => (to - from) * sizes[side] > DRAG_PX) ? spans : undefined;
  }

  /** Returns the ranges of indices that a dragged box covers. @param {number[][]} spans */
  #boxed(spans) {
    return (this.#drawn?.sides ?? []).map((side, place) => {
      const indices = spans[place].map((part) => side.indexAt(part));
      return [Math.min(...indices), Math.max(...indices) + side.stride];
    });
  }

  /**
   * Returns the ranges of indices to show after a zoom that keeps the cell under the pointer in its place.
   * @param {number[]} parts @param {number} factor
   */
  #scrolled(parts, factor) {
    if (!this.#drawn) return null;
    const { shown, sides } = this.#drawn;
    const extents = sides.map(({ index }) => shown.frame.shape[index]);
    const window = sides.map((side, place) => {
      const count = Math.min(extents[place], Math.max(4, Math.round(side.ends.length * side.stride * factor)));
      const wanted = Math.round(side.indexAt(parts[place]) + 0.5 - side.flip(parts[place]) * count);
      const from = clamp(wanted, 0, extents[place] - count);
      return [from, from + count];
    });
    return window.every(([from, to], place) => to - from === extents[place]) ? null : window;
  }
}
