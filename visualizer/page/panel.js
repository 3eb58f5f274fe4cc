/** A panel shows one slice with its ticks and its slider. It handles zooming, and finds the cell under the pointer. */

import { LABEL_HEIGHT, showTicks, widestOf } from "./axis.js";
import { BACKGROUND, INK, clamp, clearCanvas, copyOf, find, pointer, update, watchSize, write } from "./dom.js";
import * as format from "./format.js";
import { OUTSIDE, paint } from "./scale.js";
import { Side } from "./side.js";
import { Warp } from "./warp.js";

/** @import { Part } from "./api.js" */
/** @import { Shown } from "./shown.js" */
/**
 * @typedef {object} Handlers
 * @property {(index: number) => void} slide
 * @property {(window: number[][] | null) => void} zoom
 * @property {(cell: number[]) => void} pin
 * @property {() => void} point
 */

/** The slider of a mesh's cut has this many places. */
const CUT_PLACES = 512;

/** A shorter drag is a click. */
const DRAG_PX = 6;

/** The room for a tick's mark, and around the picture. */
const MARGIN = 6;

/** Returns the axis that a slice holds fixed, or null if the variable has only two. @param {Part} slice */
function cutOf({ role }) {
  return role.kind === "slice" ? role.cut : null;
}

/** @param {Float64Array} values @param {boolean} hasOutside */
function hasGaps(values, hasOutside) {
  for (let at = 0; at < values.length; at++)
    if (!Number.isFinite(values[at]) && !(hasOutside && values[at] === OUTSIDE)) return true;
  return false;
}

export class Panel {
  element = copyOf("#panel");
  #canvas = find("canvas", HTMLCanvasElement, this.element);
  #slider = find("input", HTMLInputElement, this.element);
  #whole = find(".whole", HTMLButtonElement, this.element);
  #room = watchSize(find(".stage", HTMLElement, this.element), () => {
    this.#layOut();
    this.#drawShapes();
  });
  /** @type {{shown: Shown, slice: Part, sides: Side[], warp: Warp | null} | undefined} The upright side comes first. */
  #drawn;
  /** @type {HTMLCanvasElement | undefined} Edges and arrows are drawn here, at the screen's own resolution. */
  #overlay;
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
    const warp = slice.warp && new Warp(slice, slice.warp, axes);
    this.#drawn = { shown, slice, sides, warp };
    this.#label(shown, slice, sides, asked);
    this.#showPin(shown, slice, sides, warp);
    this.#layOut();
    const values = warp?.values() ?? slice.values;
    const hasOutside = frame.isSampled || Boolean(warp);
    const isHatched = hasGaps(values, hasOutside);
    const [rows, columns] = (warp?.sides ?? sides).map((side) => side.pixels(isHatched));
    const rowStarts = rows.map((row) => row * (warp?.columns ?? slice.count[axes[1]]));
    paint(this.#canvas, scale, values, rowStarts, columns, hasOutside);
    this.#drawShapes();
  }

  /** Returns the indices of the cell under the pointer. */
  pointedCell() {
    return this.#pointer && this.#cellAt(this.#pointer);
  }

  remove() {
    this.element.remove();
  }

  /** @param {Shown} shown @param {Part} slice @param {Side[]} sides @param {number | null} asked */
  #label({ frame, canBeRecut }, slice, sides, asked) {
    const cut = cutOf(slice);
    let title = frame.isSampled ? "Mesh" : frame.shape.join(" × ");
    if (cut !== null) {
      const [from, to] = slice.edges[cut];
      const step = frame.isSampled ? frame.shape[cut] / CUT_PLACES : 1;
      title = frame.isSampled
        ? format.position(frame.rulers[cut], slice.positions[cut][0], (to - from) * step)
        : format.place(frame.rulers[cut], slice.start[cut], slice.positions[cut][0], to - from);
      update(this.#slider, {
        ariaLabel: `Slice on ${frame.rulers[cut].name}`,
        max: String(frame.shape[cut] - 1),
        step: String(step),
        value: String(asked ?? slice.start[cut]),
        disabled: !canBeRecut,
      });
    }
    update(this.#slider, { hidden: cut === null });
    const strides = sides.map(({ stride }) => stride);
    write("b", title, this.element);
    const thinning = !frame.isSampled && strides.some((stride) => stride > 1) && `thinned ${strides.join(" × ")}`;
    write(".caption > span", [thinning, format.arrows(slice)].filter(Boolean).join(", "), this.element);
    update(this.#canvas, { ariaLabel: `${frame.variable}, ${title}` });
    update(this.#whole, {
      hidden: sides.every(({ index, start, stride }) => !start && slice.count[index] * stride >= frame.shape[index]),
      disabled: !canBeRecut,
    });
  }

  /** @param {Shown} shown @param {Part} slice @param {Side[]} sides @param {Warp | null} warp */
  #showPin({ probe }, slice, sides, warp) {
    const cut = cutOf(slice);
    const pin = find(".pin", HTMLElement, this.element);
    const [down, across] =
      (probe && warp?.partsOf(probe)) ?? sides.map((side) => side.partOf(probe?.[side.index] ?? NaN));
    update(pin, { hidden: Number.isNaN(down + across) || (cut !== null && probe?.[cut] !== slice.start[cut]) });
    if (!pin.hidden) Object.assign(pin.style, { top: `${100 * down}%`, left: `${100 * across}%` });
  }

  #drawShapes() {
    if (!this.#drawn) return;
    const { shown, slice, sides } = this.#drawn;
    const { lines, arrows } = slice.shapes;
    if (!lines.length && !arrows.length) {
      this.#overlay?.remove();
      this.#overlay = undefined;
      return;
    }
    this.#overlay ??= Object.assign(document.createElement("canvas"), { className: "shapes" });
    if (!this.#overlay.isConnected) this.#canvas.after(this.#overlay);
    const { pen, width, height } = clearCanvas(this.#overlay);
    const layers = [
      { ends: lines, strokeStyle: shown.frame.isSampled ? BACKGROUND : INK, lineWidth: 0.7 },
      { ends: arrows, strokeStyle: BACKGROUND, lineWidth: 2.5 },
      { ends: arrows, strokeStyle: INK, lineWidth: 1 },
    ];
    for (const { ends, ...style } of layers) {
      pen.beginPath();
      for (let at = 0; at < ends.length; at += 4) {
        pen.moveTo(width * sides[1].flip(ends[at + 1]), height * sides[0].flip(ends[at]));
        pen.lineTo(width * sides[1].flip(ends[at + 3]), height * sides[0].flip(ends[at + 2]));
      }
      Object.assign(pen, style).stroke();
    }
  }

  /** Makes the picture as large as fits beside its ticks. */
  #layOut() {
    if (!this.#drawn) return;
    const { shown, slice, sides, warp } = this.#drawn;
    const [upright, across] = warp?.sides ?? sides;
    const isStretched = shown.stretches(slice.warp?.rulers ?? sides.map(({ index }) => shown.frame.rulers[index]));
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
    if (this.#drawn?.warp) return this.#drawn.warp.cellAt(parts);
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
    if (this.#drawn?.warp) return this.#drawn.warp.boxed(spans);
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
    const { shown, sides, warp } = this.#drawn;
    const cell = this.#cellAt(parts);
    const extents = sides.map(({ index }) => shown.frame.shape[index]);
    const window = sides.map((side, place) => {
      const count = Math.min(extents[place], Math.max(4, Math.round(side.ends.length * side.stride * factor)));
      const before = warp ? 0.5 : side.flip(parts[place]);
      const wanted = Math.round((cell?.[side.index] ?? side.indexAt(0.5)) + 0.5 - before * count);
      const from = clamp(wanted, 0, extents[place] - count);
      return [from, from + count];
    });
    return window.every(([from, to], place) => to - from === extents[place]) ? null : window;
  }
}
