/** Draws the histogram, and the charts over time. */

import { ACCENT, INK, LINE, SOFT, clearCanvas, find, stroke, write } from "./dom.js";
import * as format from "./format.js";
import { sampleOf } from "./history.js";

/** @import { Frame } from "./api.js" */
/** @import { Sample } from "./history.js" */
/** @import { Scale } from "./scale.js" */

const BINS = 48;

/** The room for the labels beside and below a chart, in pixels. */
const LEFT = 60;
const BELOW = 16;

/**
 * Writes three labels: at the start, the middle and the end of a span.
 * @param {CanvasRenderingContext2D} pen @param {number[]} span @param {number} y @param {string[]} texts
 */
function labelBelow(pen, [from, to], y, texts) {
  pen.fillStyle = SOFT;
  for (const [place, text] of texts.entries()) {
    pen.textAlign = /** @type {const} */ (["left", "center", "right"])[place];
    pen.fillText(text, from + ((to - from) * place) / 2, y - 3);
  }
}

/** @param {Frame} frame @param {Scale} scale */
function drawHistogram(frame, scale) {
  const canvas = find("#histogram", HTMLCanvasElement);
  const counts = new Array(BINS + 1).fill(0);
  for (const values of sampleOf(frame)) {
    for (let at = 0; at < values.length; at++) {
      const level = scale.level(values[at]);
      counts[level >= 0 ? Math.min(BINS - 1, (BINS * level) | 0) : BINS]++;
    }
  }
  const lacking = counts.pop();
  const { pen, width, height } = clearCanvas(canvas);
  const most = Math.log1p(Math.max(1, ...counts));
  for (const [bin, count] of counts.entries()) {
    pen.fillStyle = `rgb(${scale.colour((bin + 0.5) / BINS).map((channel) => 40 + 0.84 * channel)})`;
    pen.fillRect(
      (bin * width) / BINS,
      height - BELOW,
      width / BINS - 1,
      (-(height - BELOW) * Math.log1p(count)) / most,
    );
  }
  labelBelow(pen, [0, width], height, [format.number(scale.low, 3), "log of the count", format.number(scale.high, 3)]);
  const total = counts.reduce((sum, count) => sum + count);
  const source =
    frame.parts.some(({ role }) => role.kind === "volume") || frame.shape.length < 3 ? "" : " in the slices";
  write(
    "#sample",
    `of ${total.toLocaleString("en")} cells${source}${lacking ? `; ${lacking.toLocaleString("en")} have no value` : ""}`,
  );
  canvas.ariaLabel = `Histogram of ${total} values`;
}

/**
 * Draws a chart over time, and marks the step of `frame`. Each of `lines` names a field of the samples and its colour.
 * @param {string} selector @param {Sample[]} samples @param {Frame} frame
 * @param {[keyof Sample, string][]} lines @param {boolean} isLog
 */
function drawSeries(selector, samples, frame, lines, isLog) {
  const canvas = find(selector, HTMLCanvasElement);
  const { pen, width, height } = clearCanvas(canvas);
  const warp = isLog ? Math.log : Number;
  const values = samples
    .flatMap((sample) => lines.map(([key]) => sample[key]))
    .filter((value) => Number.isFinite(warp(value)));
  const now = samples.findLast(({ step }) => step <= frame.step);
  canvas.ariaLabel =
    lines.map(([key]) => `${key} ${format.number(now?.[key] ?? NaN, 7)}`).join(", ") +
    `; ${values.length / lines.length} samples`;
  if (!values.length) return;
  const low = Math.min(...values);
  const high = Math.max(...values);
  const first = samples[0].at;
  const last = samples[samples.length - 1].at;
  /** @param {number} at */
  const x = (at) => LEFT + (width - LEFT - 3) * (last > first ? (at - first) / (last - first) : 1);
  /** @param {number} value */
  const y = (value) =>
    Number.isFinite(warp(value))
      ? 5 + (height - BELOW - 10) * (high > low ? (warp(high) - warp(value)) / (warp(high) - warp(low)) : 0.5)
      : NaN;
  stroke(pen, LINE, [
    [LEFT - 2, 0],
    [LEFT - 2, height - BELOW],
    [width, height - BELOW],
  ]);
  if (now && now !== samples.at(-1))
    stroke(pen, INK, [
      [x(now.at), 0],
      [x(now.at), height - BELOW],
    ]);
  pen.lineWidth = 1.5;
  for (const [key, colour] of lines) {
    stroke(
      pen,
      colour,
      samples.map((sample) => [x(sample.at), y(sample[key])]),
    );
    pen.fillStyle = colour;
    if (now) pen.fillRect(x(now.at) - 2, y(now[key]) - 2, 4, 4);
  }
  labelBelow(pen, [LEFT, width], height, [
    format.number(first, 5),
    frame.time === null ? "step" : "time",
    format.number(last, 5),
  ]);
  for (const value of [low, high]) pen.fillText(format.number(value, 3), LEFT - 6, y(value) + 4);
}

/** @param {Frame} frame @param {Scale} scale @param {Sample[]} samples */
export function drawCharts(frame, scale, samples) {
  drawHistogram(frame, scale);
  drawSeries(
    "#trend",
    samples,
    frame,
    [
      ["low", "#7fa7f0"],
      ["mean", INK],
      ["high", "#f0c05a"],
    ],
    scale.isLog,
  );
  drawSeries("#trace", samples, frame, [["probe", ACCENT]], scale.isLog);
  const probe = frame.parts.find(({ role }) => role.kind === "probe");
  write(
    "#probed",
    probe
      ? `[${probe.start.join(", ")}] = ${format.number(probe.values[0], 5)}`
      : frame.rulers.length
        ? "– click a slice"
        : "",
  );
}
