/** The histogram, and the charts over time: of the frame's statistics, of the probe, and of the run's scalars. */

import { Axis } from "./axis.js";
import { Chart } from "./chart.js";
import { ACCENT, INK, find, update } from "./dom.js";
import * as format from "./format.js";
import { sampleOf, statisticsOf } from "./history.js";
import { lookUp, partsOf } from "./shown.js";

/** @import { Frame } from "./api.js" */
/** @import { History, Sample } from "./history.js" */
/** @import { Shown } from "./shown.js" */

const BINS = 48;

/** While steps pass, lines and bars are drawn at most this often. They cost more than the slices. */
const REDRAW_MS = 400;

const COLOURS = [ACCENT, "#f0c05a", "#7fa7f0", "#f08fb0", "#b79df0", INK];
const STATISTICS = [
  { name: "min", colour: COLOURS[2] },
  { name: "mean", colour: INK },
  { name: "max", colour: COLOURS[1] },
];

export class Charts {
  #histogram = newChart("histogram");
  #trend = newChart("trend");
  #trace = newChart("trace");
  /** @type {Map<string, Chart>} */
  #scalars = new Map();
  /** All but the step of what was last drawn. */
  #drawn = "";
  #drawnAt = 0;
  #timer = 0;

  /**
   * Shows the charts of a frame, and those of the scalars with these names. Their captions change at once.
   * @param {Shown} shown @param {History} past @param {string[]} names @param {boolean} isUrgent
   */
  show(shown, past, names, isUrgent) {
    const { frame, probe, look } = shown;
    const hasCells = frame.parts.length > 0;
    update(this.#histogram.element, { hidden: !hasCells });
    update(this.#trend.element, { hidden: !hasCells });
    update(this.#trace.element, { hidden: !probe });
    moveTo(this.#histogram.element, partsOf(frame, "slice").length === 3 ? "#panels" : "#statistics");
    moveTo(find("#scalars", HTMLElement), frame.kind === "scalar" ? "#panels" : "aside");
    const drawings = [
      ...(hasCells ? [() => this.#drawHistogram(shown), this.#labelTrend(shown, past)] : []),
      ...(probe ? [this.#labelTrace(shown, probe, past)] : []),
      ...this.#labelScalars(shown, past, names),
    ];
    const drawn = JSON.stringify([frame.run, frame.view, frame.variable, look, probe, names, past.held?.step]);
    const draw = () => {
      this.#drawn = drawn;
      this.#drawnAt = performance.now();
      for (const drawing of drawings) drawing();
    };
    clearTimeout(this.#timer);
    if (isUrgent || drawn !== this.#drawn) draw();
    else this.#timer = setTimeout(draw, this.#drawnAt + REDRAW_MS - performance.now());
  }

  /** @param {Shown} shown */
  #drawHistogram({ frame, scale }) {
    const {
      step,
      count,
      lacking,
      ends: [low, high],
      isLog,
      counts,
    } = frame.summary ?? histogramOf(frame, scale);
    const isSample = frame.isSampled && !frame.summary;
    const things = partsOf(frame, "points").length
      ? "points"
      : isSample
        ? "samples of the cuts"
        : frame.isSampled
          ? "values"
          : "cells";
    const without = lacking ? `; ${lacking.toLocaleString("en")} have no value` : "";
    this.#histogram.label("Histogram", `of ${count.toLocaleString("en")} ${things} at step ${step}${without}`);
    // A constant field has one bar, in the middle of an axis without length.
    const heights = !count ? [] : low < high ? counts : [count];
    const parts = heights.map((_, bin) => (bin + 0.5) / heights.length);
    const positions = parts.map((part) => (isLog ? low ** (1 - part) * high ** part : low * (1 - part) + high * part));
    this.#histogram.draw({
      across: new Axis([low, high], { title: format.withUnits({ ...frame, name: "value" }), isLog }),
      up: new Axis([0.5, Math.max(2, ...heights)], { isLog: true, isWhole: true }),
      positions,
      series: [{ colour: INK, values: heights }],
      bars: positions.map((value) => `rgb(${scale.colour(scale.level(value)).map((channel) => 40 + 0.84 * channel)})`),
    });
  }

  /** @param {Shown} shown @param {History} past */
  #labelTrend({ frame, scale }, past) {
    const samples = past.trendOf(frame);
    const { step } = frame.summary ?? frame;
    const { values } = samples.findLast((sample) => sample.step === step) ?? statisticsOf(frame);
    const lines = STATISTICS.map(({ name, colour }, place) => ({
      text: `${name} ${Number.isFinite(values[place]) ? format.number(values[place], (values[2] - values[0]) / 10, 4) : "–"}`,
      colour,
    }));
    const [whole] = partsOf(frame, "volume", "points");
    const isAll = (whole ?? frame.parts[0]).count.every((count, axis) => count === frame.shape[axis]);
    const sample = whole ? "of a sample" : frame.isSampled ? "of the cuts" : "of the cells shown";
    const source = step !== frame.step ? `at step ${step}` : frame.summary || isAll ? "" : sample;
    return overTime(this.#trend, "Statistics", source, lines, samples, frame, scale.isLog);
  }

  /** @param {Shown} shown @param {number[]} cell @param {History} past */
  #labelTrace(shown, cell, past) {
    const { frame, scale } = shown;
    const found = lookUp(frame, cell);
    const text = found ? format.reading(found.value, frame.range, frame.units) : "not in this frame";
    const samples = past.traceOf(frame, cell);
    return overTime(this.#trace, "Probe", shown.name(cell), [{ text, colour: ACCENT }], samples, frame, scale.isLog);
  }

  /** @param {Shown} shown @param {History} past @param {string[]} names */
  #labelScalars({ frame, look }, past, names) {
    const readings = Map.groupBy(frame.scalars, ({ variable }) => variable);
    for (const [name, chart] of this.#scalars) {
      if (names.includes(name) && readings.has(name)) continue;
      chart.remove();
      this.#scalars.delete(name);
    }
    return names.flatMap((name) => {
      const own = readings.get(name);
      if (!own) return [];
      const chart = this.#scalars.get(name) ?? new Chart();
      this.#scalars.set(name, chart);
      moveTo(chart.element, "#scalars");
      const samples = past.scalars.get(name) ?? [];
      const range = rangeOf(samples.slice(-50).flatMap(({ values }) => values));
      const lines = own.map(({ component, value, units }, place) => ({
        text: `${component ?? ""} ${format.reading(value, range, units)}`.trim(),
        colour: COLOURS[place % COLOURS.length],
      }));
      const detail = own[0].step === frame.step ? "" : `at step ${own[0].step}`;
      return [overTime(chart, name, detail, lines, samples, frame, look.log && frame.kind === "scalar")];
    });
  }
}

/** Counts the values that the frame has itself, in bins along the colour bar. @param {Frame} frame @param {Shown["scale"]} scale */
function histogramOf(frame, scale) {
  /** @type {number[]} */
  const counts = new Array(BINS + 1).fill(0);
  const { lists, every, outside } = sampleOf(frame);
  for (const values of lists) {
    for (let at = 0; at < values.length; at += every) {
      if (values[at] === outside) continue;
      const level = scale.level(values[at]);
      counts[level >= 0 ? Math.min(BINS - 1, (BINS * level) | 0) : BINS]++;
    }
  }
  const lacking = counts.pop();
  const count = counts.reduce((sum, own) => sum + own);
  return { step: frame.step, count, lacking, ends: [scale.low, scale.high], isLog: scale.isLog, counts };
}

/** @param {string} id */
function newChart(id) {
  const chart = new Chart();
  chart.element.id = id;
  moveTo(chart.element, "#statistics");
  return chart;
}

/** @param {Element} element @param {string} selector */
function moveTo(element, selector) {
  const parent = find(selector, HTMLElement);
  if (element.parentElement !== parent) parent.append(element);
}

/** @param {number[]} values */
function rangeOf(values) {
  const finite = values.filter(Number.isFinite);
  return finite.length ? [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b))) : null;
}

/**
 * Writes the caption of a chart over time, and returns the function that draws it. An earlier frame's step is marked.
 * @param {Chart} chart @param {string} title @param {string} detail @param {{text: string, colour: string}[]} lines
 * @param {Sample[]} samples @param {Frame} frame @param {boolean} isLog
 */
function overTime(chart, title, detail, lines, samples, frame, isLog) {
  const hasLeftOut = isLog && samples.some(({ values }) => values.some((value) => value <= 0));
  const scaling = isLog && (hasLeftOut ? "log, without values at or below zero" : "log");
  chart.label(title, [detail, scaling].filter(Boolean).join(", "), lines);
  return () => {
    const hasTimes = samples.every(({ time }) => time !== null);
    const positions = samples.map(({ step, time }) => (hasTimes ? Number(time) : step));
    const series = lines.map(({ colour }, place) => ({
      colour,
      values: samples.map(({ values }) => (isLog && !(values[place] > 0) ? NaN : values[place])),
    }));
    const now = samples.findLastIndex(({ step }) => step <= frame.step);
    chart.element.ariaLabel = `${title}, ${samples.length} samples`;
    chart.draw({
      across: new Axis(rangeOf(positions) ?? [0, 1], { title: hasTimes ? "time" : "step", isWhole: !hasTimes }),
      up: new Axis(rangeOf(series.flatMap(({ values }) => values)) ?? [1, 1], { isLog }),
      positions,
      series,
      mark: now < samples.length - 1 ? positions[now] : undefined,
    });
  };
}
