/** Keeps one run's frames for the user to go back to, and the numbers that are charted over time. */

import { OUTSIDE } from "./scale.js";
import { lookUp, partsOf } from "./shown.js";

/** @import { Frame } from "./api.js" */
/** @typedef {{step: number, time: number | null, values: number[]}} Sample */

const MAX_BYTES = 256 * 2 ** 20;
const MAX_FRAMES = 600;

/** Beyond this many, every other sample of the older half is dropped, so that a chart spans the whole run. */
const MAX_SAMPLES = 2000;

/** Beyond this many, the scalar that was first seen is forgotten. */
const MAX_SCALARS = 1024;

/**
 * Returns the values from which statistics are taken if the frame has no summary: those of the volume or the points, or else those that are drawn.
 * Each list has a value at every so many places. Where a mesh is not, it has `outside`.
 * @param {Frame} frame
 */
export function sampleOf(frame) {
  const [whole] = partsOf(frame, "volume", "points");
  const lists = (whole ? [whole] : partsOf(frame, "slice", "line")).map(({ values }) => values);
  return { lists, every: whole?.role.kind === "points" ? 4 : 1, outside: frame.isSampled ? OUTSIDE : NaN };
}

/** Returns the minimum, the mean and the maximum: of the whole field if the writer has sent them. @param {Frame} frame @returns {Sample} */
export function statisticsOf(frame) {
  const { step, time } = frame.summary ?? frame;
  if (frame.summary) return { step, time, values: frame.summary.statistics ?? [NaN, NaN, NaN] };
  let low = Infinity;
  let high = -Infinity;
  let sum = 0;
  let count = 0;
  const { lists, every } = sampleOf(frame);
  for (const values of lists) {
    for (let at = 0; at < values.length; at += every) {
      const value = values[at];
      if (!Number.isFinite(value)) continue;
      if (value < low) low = value;
      if (value > high) high = value;
      sum += value;
      count++;
    }
  }
  return { step, time, values: [low, sum / count, high] };
}

/** Frames with the same name for their quantity can share a chart. @param {Frame} frame */
function quantityOf({ variable, component, outer }) {
  return JSON.stringify([variable, component, outer.map(({ index }) => index)]);
}

/** Adds a sample, in place of any that is not before it. @param {Sample[]} samples @param {Sample} sample */
function append(samples, sample) {
  samples.length = samples.findLastIndex(({ step }) => step < sample.step) + 1;
  samples.push(sample);
  if (samples.length <= MAX_SAMPLES) return;
  samples.splice(0, Infinity, ...samples.filter((_, place) => place % 2 === 0 || place > MAX_SAMPLES / 2));
}

export class History {
  /** @type {Frame | undefined} The frame that the user has gone back to. It stays even if it is too old to be listed. */
  held;
  /** @type {Map<string, Sample[]>} For each scalar, the values of its components. */
  scalars = new Map();
  /** @type {Frame[]} */
  #frames = [];
  /** @type {{quantity: string, samples: Sample[]}} */
  #trend = { quantity: "", samples: [] };
  /** @type {{quantity: string, cell: number[], samples: Sample[]} | undefined} */
  #trace;

  /** @param {Frame} frame */
  add(frame) {
    const { step } = frame;
    const isReplaced = (/** @type {Frame} */ old) =>
      old.variable === frame.variable && old.component === frame.component && old.step >= step;
    this.#frames = [...this.#frames.filter((old) => !isReplaced(old)), frame];
    let bytes = 0;
    const tooOld = this.#frames.findLastIndex(
      ({ parts }) => (bytes += parts[0]?.values.buffer.byteLength ?? 0) > MAX_BYTES,
    );
    this.#frames.splice(0, Math.max(tooOld + 1, this.#frames.length - MAX_FRAMES));

    const quantity = quantityOf(frame);
    if (this.#trend.quantity !== quantity) this.#trend = { quantity, samples: [] };
    // A rough frame's own sample would make the chart jump.
    if (frame.summary || !frame.isRough) append(this.#trend.samples, statisticsOf(frame));
    if (this.#trace?.quantity === quantity) this.#addToTrace(frame);
    this.#addScalars(frame);
  }

  /** Returns whether a frame comes after the last, but has an earlier time. @param {Frame} frame */
  isBackInTime({ step, time }) {
    const last = this.#frames.at(-1);
    return Boolean(last && step > last.step && time !== null && last.time !== null && time < last.time);
  }

  /**
   * Returns a variable's frames, the newest last. Without a name, it is the variable that came last.
   * @param {{variable: string | null, component: number | null}} view
   */
  framesOf({ variable, component }) {
    const name = variable ?? this.#frames.at(-1)?.variable;
    return this.#frames.filter((frame) => frame.variable === name && frame.component === component);
  }

  /** Returns the minimum, mean and maximum over time of what this frame shows. @param {Frame} frame */
  trendOf(frame) {
    if (this.#trend.quantity === quantityOf(frame)) return this.#trend.samples;
    return [statisticsOf(frame)];
  }

  /** Returns a cell's values over time. For a new cell, they begin with the kept frames. @param {Frame} frame @param {number[]} cell */
  traceOf(frame, cell) {
    const quantity = quantityOf(frame);
    if (this.#trace?.quantity !== quantity || String(this.#trace.cell) !== String(cell)) {
      this.#trace = { quantity, cell, samples: [] };
      for (const kept of this.#frames) if (quantityOf(kept) === quantity) this.#addToTrace(kept);
    }
    return this.#trace.samples;
  }

  /** @param {Frame} frame */
  #addToTrace(frame) {
    const found = this.#trace && lookUp(frame, this.#trace.cell);
    if (found) append(this.#trace?.samples ?? [], { step: frame.step, time: frame.time, values: [found.value] });
  }

  /** @param {Frame} frame */
  #addScalars(frame) {
    for (const [variable, readings] of Map.groupBy(frame.scalars, ({ variable }) => variable)) {
      const samples = this.scalars.get(variable) ?? [];
      const [{ step, time }] = readings;
      // The last frame of a variable that is seldom put comes with readings that are older than those at hand.
      if (step < (samples.at(-1)?.step ?? 0)) continue;
      append(samples, { step, time, values: readings.map(({ value }) => value ?? NaN) });
      this.scalars.set(variable, samples);
    }
    for (const variable of this.scalars.keys()) if (this.scalars.size > MAX_SCALARS) this.scalars.delete(variable);
  }
}
