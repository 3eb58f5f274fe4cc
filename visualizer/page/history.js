/** Keeps the newest run's frames for the user to go back to, and their statistics for the charts over time. */

/** @import { Frame } from "./api.js" */
/** @typedef {{step: number, at: number, low: number, mean: number, high: number, probe: number}} Sample */

const MAX_BYTES = 256 * 2 ** 20;
const MAX_FRAMES = 600;

/** Beyond this many, every other sample of the older half is dropped, so that a chart spans the whole run. */
const MAX_SAMPLES = 2000;

/**
 * Returns the values from which statistics are taken: those of the volume or the points, or else those of the slices.
 * @param {Frame} frame
 */
export function sampleOf({ parts }) {
  const whole = parts.find(({ role }) => role.kind === "volume" || role.kind === "points");
  if (whole?.role.kind === "points") return [whole.values.filter((_, place) => place % 4 === 0)];
  return (whole ? [whole] : parts.filter(({ role }) => role.kind === "slice")).map(({ values }) => values);
}

/** @param {Frame} frame */
function probeOf({ parts }) {
  return parts.find(({ role }) => role.kind === "probe");
}

export class History {
  /** @type {Frame[]} */
  frames = [];
  /** @type {Sample[]} */
  samples = [];
  /** @type {Frame | undefined} The frame that the user has gone back to. It stays even if `frames` drops it. */
  held;

  /** @param {Frame} frame */
  add(frame) {
    if (this.#startsOver(frame)) {
      this.frames = [];
      this.held = undefined;
    }
    const last = this.frames.at(-1);
    if (["run", "variable", "component"].some((key) => Reflect.get(last ?? {}, key) !== Reflect.get(frame, key)))
      this.samples = [];
    if (String(last && probeOf(last)?.start) !== String(probeOf(frame)?.start))
      this.samples.forEach((sample) => (sample.probe = NaN));
    if (last?.run === frame.run && last.step === frame.step) this.frames.pop();
    if (this.samples.at(-1)?.step === frame.step) this.samples.pop();
    this.frames.push(frame);
    let bytes = 0;
    const tooOld = this.frames.findLastIndex(({ parts }) => (bytes += parts[0].values.buffer.byteLength) > MAX_BYTES);
    this.frames.splice(0, Math.max(tooOld + 1, this.frames.length - MAX_FRAMES));

    let low = Infinity;
    let high = -Infinity;
    let sum = 0;
    let count = 0;
    for (const values of sampleOf(frame)) {
      for (let at = 0; at < values.length; at++) {
        const value = values[at];
        if (!Number.isFinite(value)) continue;
        if (value < low) low = value;
        if (value > high) high = value;
        sum += value;
        count++;
      }
    }
    const probe = probeOf(frame)?.values[0] ?? NaN;
    this.samples.push({ step: frame.step, at: frame.time ?? frame.step, low, mean: sum / count, high, probe });
    if (this.samples.length > MAX_SAMPLES)
      this.samples = this.samples.filter((_, place) => place % 2 === 0 || place > MAX_SAMPLES / 2);
  }

  /** Returns whether a frame starts a new history: its run is new, or its time goes back. @param {Frame} frame */
  #startsOver(frame) {
    const last = this.frames.at(-1);
    if (!last) return false;
    return last.run !== frame.run || (frame.step > last.step && (frame.time ?? frame.step) < (last.time ?? last.step));
  }

  get shown() {
    return this.held ?? this.frames.at(-1);
  }
}
