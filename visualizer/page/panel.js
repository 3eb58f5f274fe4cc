/** A panel shows one slice with its ticks and its slider. It handles zooming, and finds the cell under the pointer. */

import { clamp, copyOf, find, pointer, update, write } from "./dom.js";
import * as format from "./format.js";
import { paint } from "./scale.js";

/** @import { Frame, Part } from "./api.js" */
/** @import { Scale } from "./scale.js" */
/**
 * @typedef {{slide: (index: number) => void, zoom: (window: number[][] | null) => void, pin: (cell: number[]) => void,
 *   point: () => void}} Handlers
 */

/** A stretched axis gets this many pixels. A slice with missing values gets at least as many, for its hatching. */
const FINE = 512;

/** A shorter drag is a click. */
const DRAG_PX = 6;

/**
 * Returns where each cell ends, from 0 to 1, and their total length. Cells meet halfway between their positions.
 * @param {number[]} positions
 */
function measure(positions) {
  const gaps = positions.slice(1).map((at, place) => Math.abs(at - positions[place]));
  let length = 0;
  const ends = positions.map(
    (_, cell) => (length += ((gaps[cell - 1] ?? gaps[0] ?? 1) + (gaps[cell] ?? gaps.at(-1) ?? 1)) / 2),
  );
  const isEven = gaps.every((gap) => Math.abs(gap - gaps[0]) < 1e-4 * gap);
  return { ends: ends.map((end) => end / length), length, isEven };
}

/** @param {number[]} ends @param {number} part */
function cellAt(ends, part) {
  const cell = ends.findIndex((end) => end > part);
  return cell < 0 ? ends.length - 1 : cell;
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
  /** @type {{frame: Frame, slice: Part, axes: number[], sides: ReturnType<measure>[]} | undefined} */
  #shown;
  /** @type {number[] | undefined} How far down and across the picture the pointer is. */
  #pointer;
  /** @type {number[] | undefined} Where the pointer was when the drag began. */
  #anchor;

  /** @param {Handlers} on */
  constructor(on) {
    this.element = copyOf("#panel");
    this.canvas = find("canvas", HTMLCanvasElement, this.element);
    this.slider = find("input", HTMLInputElement, this.element);
    this.whole = find("button", HTMLButtonElement, this.element);
    const band = find(".band", HTMLElement, this.element);
    this.slider.oninput = () => on.slide(this.slider.valueAsNumber);
    this.whole.onclick = () => on.zoom(null);
    this.canvas.onpointerdown = (event) => {
      this.#anchor = pointer(event, this.canvas).reverse();
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => {
      this.#pointer = pointer(event, this.canvas).reverse();
      const [down, across] = this.#dragged(event) ?? [];
      band.hidden = !down;
      if (down)
        band.style.inset = [down[0], 1 - across[1], 1 - down[1], across[0]].map((part) => `${100 * part}%`).join(" ");
      on.point();
    };
    this.canvas.onpointerup = (event) => {
      const dragged = this.#dragged(event);
      const cell = this.#anchor && this.#cell(this.#anchor);
      this.#anchor = undefined;
      band.hidden = true;
      if (dragged) on.zoom(dragged.map(([from, to], side) => [this.#index(side, from), this.#index(side, to) + 1]));
      else if (cell) on.pin(cell.indices);
    };
    this.canvas.onpointerleave = () => {
      this.#pointer = undefined;
      on.point();
    };
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      on.zoom(this.#scrolled(pointer(event, this.canvas).reverse(), event.deltaY > 0 ? 1.5 : 1 / 1.5));
    };
  }

  /**
   * Draws a slice. `asked` is the index that the user has moved the slider to, which the frame may not show yet.
   * @param {Frame} frame @param {Part} slice @param {Scale} scale @param {number | null} asked
   */
  draw(frame, slice, scale, asked) {
    const cut = cutOf(slice);
    const axes = [...frame.shape.keys()].filter((axis) => axis !== cut);
    const sides = axes.map((axis) => measure(slice.positions[axis]));
    this.#shown = { frame, slice, axes, sides };
    this.#label(frame, slice, axes);
    this.slider.hidden = cut === null;
    if (cut !== null) {
      update(this.slider, {
        ariaLabel: `Slice on axis ${cut}`,
        max: String(frame.shape[cut] - 1),
        value: String(asked ?? slice.start[cut]),
      });
    }
    find(".sheet", HTMLElement, this.element).style.setProperty(
      "--aspect",
      String(clamp(sides[1].length / sides[0].length, 1 / 20, 20)),
    );
    const isHatched = hasGaps(slice.values);
    const [rows, columns] = sides.map(({ ends, isEven }, side) => {
      const cells = new Int32Array(isEven ? ends.length * (isHatched ? Math.ceil(FINE / ends.length) : 1) : FINE);
      for (let pixel = 0, cell = 0; pixel < cells.length; pixel++) {
        while (cell < ends.length - 1 && ends[cell] <= (pixel + 0.5) / cells.length) cell++;
        cells[pixel] = side ? cell : cell * slice.count[axes[1]];
      }
      return cells;
    });
    paint(this.canvas, scale, slice.values, rows, columns);
  }

  /** Returns the indices and value of the cell under the pointer. */
  probe() {
    return this.#pointer && this.#cell(this.#pointer);
  }

  /** @param {Frame} frame @param {Part} slice @param {number[]} axes */
  #label(frame, slice, axes) {
    const cut = cutOf(slice);
    const title = cut === null ? frame.shape.join(" × ") : `Axis ${cut} = ${slice.start[cut]}`;
    const strides = axes.map((axis) => slice.strides[axis]);
    const isPlaced = cut !== null && slice.positions[cut][0] !== slice.start[cut];
    const notes = [
      isPlaced && `at ${format.number(slice.positions[cut][0], 4)} ${frame.rulers[cut].units ?? ""}`,
      strides.some((stride) => stride > 1) && `thinned ${strides.join(" × ")}`,
    ];
    write("b", title, this.element);
    write("figcaption span", notes.filter(Boolean).join(", "), this.element);
    this.canvas.ariaLabel = `${frame.variable}, ${title}`;
    this.whole.hidden = axes.every(
      (axis) => slice.start[axis] === 0 && slice.count[axis] * slice.strides[axis] >= frame.shape[axis],
    );
    const probe = frame.parts.find(({ role }) => role.kind === "probe");
    const pin = find(".pin", HTMLElement, this.element);
    const cells = axes.map((axis) =>
      Math.floor(((probe?.start[axis] ?? -1) - slice.start[axis]) / slice.strides[axis]),
    );
    pin.hidden =
      cells.some((cell, side) => cell < 0 || cell >= slice.count[axes[side]]) ||
      (cut !== null && probe?.start[cut] !== slice.start[cut]);
    for (const [side, axis] of axes.entries()) {
      const positions = slice.positions[axis];
      const ends = this.#shown?.sides[side].ends ?? [];
      const texts = [
        format.number(positions[0], 4),
        format.ruler(frame.rulers[axis]),
        format.number(positions[positions.length - 1], 4),
      ];
      texts.forEach((text, place) =>
        write(`.${side ? "across" : "down"} :nth-child(${place + 1})`, text, this.element),
      );
      pin.style[side ? "left" : "top"] = `${50 * ((ends[cells[side] - 1] ?? 0) + ends[cells[side]])}%`;
    }
  }

  /** @param {number} side @param {number} part */
  #index(side, part) {
    if (!this.#shown) return 0;
    const { slice, axes, sides } = this.#shown;
    return slice.start[axes[side]] + cellAt(sides[side].ends, part) * slice.strides[axes[side]];
  }

  /** @param {number[]} parts */
  #cell(parts) {
    if (!this.#shown) return undefined;
    const { slice, axes, sides } = this.#shown;
    const indices = slice.start.map((start, axis) =>
      axes.includes(axis) ? this.#index(axes.indexOf(axis), parts[axes.indexOf(axis)]) : start,
    );
    const [row, column] = sides.map(({ ends }, side) => cellAt(ends, parts[side]));
    return { indices, value: slice.values[row * slice.count[axes[1]] + column] };
  }

  /** Returns the spans that a drag covers, down and across, unless it is only a click. @param {PointerEvent} event */
  #dragged(event) {
    const now = pointer(event, this.canvas).reverse();
    const spans = this.#anchor?.map((part, side) => [Math.min(part, now[side]), Math.max(part, now[side])]);
    const sizes = [this.canvas.clientHeight, this.canvas.clientWidth];
    return spans?.some(([from, to], side) => (to - from) * sizes[side] > DRAG_PX) ? spans : undefined;
  }

  /**
   * Returns the ranges of indices to show after a zoom that keeps the cell under the pointer in its place.
   * @param {number[]} parts @param {number} factor
   */
  #scrolled(parts, factor) {
    if (!this.#shown) return null;
    const { frame, slice, axes } = this.#shown;
    const window = axes.map((axis, side) => {
      const count = Math.min(
        frame.shape[axis],
        Math.max(4, Math.round(slice.count[axis] * slice.strides[axis] * factor)),
      );
      const from = clamp(
        Math.round(this.#index(side, parts[side]) + 0.5 - parts[side] * count),
        0,
        frame.shape[axis] - count,
      );
      return [from, from + count];
    });
    return window.every(([from, to], side) => to - from === frame.shape[axes[side]]) ? null : window;
  }
}
