/** An axis places values along a length, and has round ticks. Slices, charts and the colour bar all use it. */

import { clamp, widthOf } from "./dom.js";
import * as format from "./format.js";
import { scaleLinear, scaleLog } from "./vendor/libraries.js";

/** @typedef {{place: number, label: string}} Tick Its place is from 0 to 1. */

/** The room that a line of tick labels takes, in pixels. */
export const LABEL_HEIGHT = 15;

/** Ticks are about this many pixels apart. */
const TICK_GAP = { across: 60, upright: 34 };

export class Axis {
  #scale;

  /**
   * `ends` are the values at the left and the right, or at the bottom and the top.
   * An axis that counts cells or steps `isWhole`, and has no ticks between them.
   * @param {number[]} ends @param {{title?: string, isLog?: boolean, isWhole?: boolean}} options
   */
  constructor(ends, { title = "", isLog = false, isWhole = false } = {}) {
    this.ends = ends;
    this.title = title;
    this.isLog = isLog;
    this.isWhole = isWhole;
    // Values are halved, so that the span between two huge ones stays finite.
    this.#scale = (isLog ? scaleLog() : scaleLinear()).domain(ends.map((end) => end / 2));
  }

  /** Returns how far along the axis a value lies. An axis without length has it in the middle. @param {number} value */
  place(value) {
    return this.#scale(value / 2);
  }

  /** Returns as many ticks as have room along this many pixels. @param {number} length @param {boolean} isUpright */
  ticks(length, isUpright) {
    const most = clamp(Math.round(length / TICK_GAP[isUpright ? "upright" : "across"]), 3, 10);
    /** @type {Tick[]} */
    let ticks = [];
    for (let count = most; count > 0; count--) {
      const fewer = this.#roundTicks(count);
      if (fewer.length) ticks = fewer;
      const room = isUpright ? LABEL_HEIGHT : widestOf(ticks) + 10;
      const fits = ticks.slice(1).every((tick, before) => Math.abs(tick.place - ticks[before].place) * length >= room);
      if (fits && ticks.length) return ticks;
    }
    return ticks.length ? ticks.slice(0, 1) : [{ place: this.place(this.ends[0]), label: format.ends(this.ends)[0] }];
  }

  /** @param {number} count @returns {Tick[]} */
  #roundTicks(count) {
    const [low, high] = this.ends.toSorted((a, b) => a - b);
    const isInDecades = this.isLog && high / low >= 100;
    const domain = isInDecades ? [Math.log10(low) - 1e-9, Math.log10(high) + 1e-9] : [low, high];
    // The span between two huge values is not finite, but a tenth of it is.
    const shrunk = Number.isFinite(high - low) ? 1 : 10;
    const round = scaleLinear(
      domain.map((end) => end / shrunk),
      [0, 1],
    )
      .ticks(count)
      .map((value) => value * shrunk)
      .filter((value) => Number.isInteger(value) || !(isInDecades || this.isWhole));
    const values = isInDecades ? round.map((power) => Number(`1e${power}`)) : round;
    const gap = isInDecades ? 0 : (high / 2 - low / 2) / count;
    const ticks = values.map((value) => ({ place: this.place(value), label: format.number(value, gap, gap ? 1 : 7) }));
    return ticks.sort((a, b) => a.place - b.place);
  }
}

/** @param {Tick[]} ticks */
export function widestOf(ticks) {
  return Math.max(0, ...ticks.map(({ label }) => widthOf(label)));
}

/**
 * Puts ticks into an element of this length, which lies below or to the left of what they measure.
 * A label at an end moves inward, so that it is not cut.
 * @param {HTMLElement} element @param {Tick[]} ticks @param {number} length @param {boolean} isUpright
 */
export function showTicks(element, ticks, length, isUpright) {
  const drawn = JSON.stringify([ticks, length]);
  if (element.dataset.drawn === drawn) return;
  element.dataset.drawn = drawn;
  const children = ticks.flatMap(({ place, label }) => {
    const mark = document.createElement("i");
    const text = document.createElement("span");
    const size = isUpright ? LABEL_HEIGHT : widthOf(label);
    const side = isUpright ? "bottom" : "left";
    text.textContent = label;
    mark.style[side] = `${place * (length - 1)}px`;
    text.style[side] = `${clamp(place * length - size / 2, -4, length + 4 - size)}px`;
    return [mark, text];
  });
  element.replaceChildren(...children);
}
