/** A card with a chart, which uPlot draws. It is given places from 0 to 1, so the page's axes decide every label. */

import { LABEL_HEIGHT, widestOf } from "./axis.js";
import { FONT, GRID, INK, SOFT, copyOf, find, watchSize, write } from "./dom.js";
import { uPlot } from "./vendor/libraries.js";

/** @import { Axis, Tick } from "./axis.js" */
/**
 * @typedef {{colour: string, values: number[]}} Series
 * @typedef {object} Plot
 * @property {Axis} across
 * @property {Axis} up
 * @property {number[]} positions They are in order from left to right.
 * @property {Series[]} series
 * @property {string[]} [bars] With these colours, each value is drawn as a bar.
 * @property {number} [mark] The position of an upright line.
 * @typedef {object} Handlers They are given places in `positions`.
 * @property {(point: number | null) => void} [point]
 * @property {(point: number) => void} [pick]
 * @property {(from: number, to: number) => void} [select]
 */

/** The room between a tick's label and the chart, in pixels. */
const GAP = 8;
const BELOW = 2 * LABEL_HEIGHT + GAP;

export class Chart {
  element = copyOf("#chart");
  #stage = find(".stage", HTMLElement, this.element);
  /** @type {uPlot | undefined} */
  #chart;
  /** @type {Plot | undefined} */
  #plot;
  /** @type {Tick[][]} Those across, and those upward. */
  #ticks = [[], []];

  /** @param {Handlers} on */
  constructor(on = {}) {
    this.on = on;
    watchSize(this.#stage, () => this.#plot && this.draw(this.#plot));
  }

  /** @param {string} title @param {string} detail @param {{text: string, colour: string}[]} legend */
  label(title, detail, legend = []) {
    write("b", title, this.element);
    write(".caption > span", detail, this.element);
    const list = find(".legend", HTMLElement, this.element);
    if (list.children.length !== legend.length)
      list.replaceChildren(...legend.map(() => document.createElement("span")));
    for (const [place, item] of list.querySelectorAll("span").entries()) {
      item.textContent = legend[place].text;
      item.style.color = legend[place].colour;
    }
  }

  /** @param {Plot} plot */
  draw(plot) {
    const { across, up, positions, series } = plot;
    const { clientWidth: width, clientHeight: height } = this.#stage;
    this.#plot = plot;
    if (!width || !height) return;
    const hasValues = series.some(({ values }) => values.some(Number.isFinite));
    const upward = hasValues ? up.ticks(height - BELOW - GAP, true) : [];
    this.#ticks = [positions.length ? across.ticks(width - widestOf(upward) - 5 * GAP, false) : [], upward];
    if (this.#chart?.series.length !== series.length + 1) {
      this.#chart?.destroy();
      this.#chart = new uPlot(this.#options(plot), [[], ...series.map(() => [])], this.#stage);
    }
    const placeOf = (/** @type {number} */ value) => (Number.isFinite(up.place(value)) ? up.place(value) : null);
    const chart = this.#chart;
    // A batch is drawn at once, so a saved picture has it.
    chart.batch(() => {
      chart.setSize({ width, height });
      chart.setData([positions.map((at) => across.place(at)), ...series.map(({ values }) => values.map(placeOf))]);
    });
  }

  remove() {
    this.#chart?.destroy();
    this.element.remove();
  }

  /** @param {Plot} plot @returns {uPlot.Options} */
  #options({ series, bars }) {
    /** @param {number} side @returns {uPlot.Axis} */
    const axis = (side) => ({
      stroke: SOFT,
      font: FONT,
      gap: 2,
      space: 1,
      grid: { stroke: GRID, width: 1 },
      ticks: { stroke: SOFT, width: 1, size: 4 },
      splits: () => this.#ticks[side].map(({ place }) => place),
      values: () => this.#ticks[side].map(({ label }) => label),
    });
    const overhang = () => widestOf(this.#ticks[0]) / 2 + 2;
    const paths = uPlot.paths.bars?.({
      size: [0.9],
      disp: { fill: { unit: 3, values: () => this.#plot?.bars ?? [] } },
    });
    return {
      width: this.#stage.clientWidth,
      height: this.#stage.clientHeight,
      padding: [GAP, overhang, 0, 0],
      legend: { show: false },
      cursor: { show: Boolean(this.on.point), y: false, drag: { setScale: false, dist: 6 } },
      scales: { x: { time: false, range: () => [0, 1] }, y: { range: () => (bars ? [0, 1] : [-0.02, 1.02]) } },
      axes: [
        {
          ...axis(0),
          size: LABEL_HEIGHT + GAP,
          label: () => this.#plot?.across.title ?? "",
          labelFont: FONT,
          labelSize: LABEL_HEIGHT,
        },
        { ...axis(1), size: () => Math.max(widestOf(this.#ticks[1]) + GAP, overhang()) },
      ],
      series: [
        {},
        ...series.map(({ colour }) =>
          bars
            ? { paths, width: 0, fill: colour, points: { show: false } }
            : { stroke: colour, width: 1.5, points: { fill: colour, size: 4, space: 12 } },
        ),
      ],
      hooks: {
        draw: [(chart) => this.#drawMark(chart)],
        ready: [(chart) => chart.over.addEventListener("click", () => this.on.pick?.(chart.cursor.idx ?? 0))],
        setCursor: [(chart) => this.on.point?.(chart.cursor.idx ?? null)],
        setSelect: [
          (chart) => {
            const { left, width } = chart.select;
            if (width) this.on.select?.(chart.posToIdx(left), chart.posToIdx(left + width));
            chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          },
        ],
      },
    };
  }

  /** @param {uPlot} chart */
  #drawMark(chart) {
    const place = this.#plot?.across.place(this.#plot.mark ?? NaN) ?? NaN;
    if (!(place >= 0 && place <= 1)) return;
    chart.ctx.save();
    chart.ctx.fillStyle = INK;
    chart.ctx.fillRect(chart.valToPos(place, "x", true), chart.bbox.top, devicePixelRatio, chart.bbox.height);
    chart.ctx.restore();
  }
}
