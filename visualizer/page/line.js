/** Shows a variable with one axis as a line. Like a slice, it can be read, probed and zoomed. */

import { Axis } from "./axis.js";
import { Chart } from "./chart.js";
import { ACCENT, find, update } from "./dom.js";
import * as format from "./format.js";
import { lookUp } from "./shown.js";

/** @import { Part } from "./api.js" */
/** @import { Handlers } from "./panel.js" */
/** @import { Shown } from "./shown.js" */

export class Line {
  /** @type {number[]} The cells' indices, from left to right. */
  #cells = [];
  /** @type {number | null} The place in `cells` under the pointer. */
  #pointer = null;

  /** @param {Handlers} on */
  constructor(on) {
    this.chart = new Chart({
      point: (point) => {
        this.#pointer = point;
        on.point();
      },
      pick: (point) => on.pin([this.#cells[point]]),
      select: (...points) => {
        const [from, to] = points.map((point) => this.#cells[point]).sort((a, b) => a - b);
        on.zoom([
          [from, to + 1],
          [0, 0],
        ]);
      },
    });
    this.element = this.chart.element;
    this.element.id = "line";
    this.whole = find(".whole", HTMLButtonElement, this.element);
    this.whole.onclick = () => on.zoom(null);
  }

  /** @param {Shown} shown @param {Part} line */
  draw({ frame, scale, probe, canBeRecut }, line) {
    const [all] = line.positions;
    const [stride] = line.strides;
    const [ruler] = frame.rulers;
    const order = [...all.keys()].sort((a, b) => all[a] - all[b]);
    const positions = order.map((cell) => all[cell]);
    const isWhole = all.every((position, cell) => position === line.start[0] + cell * stride);
    const probed = probe && lookUp(frame, probe);
    this.#cells = order.map((cell) => line.start[0] + cell * stride);
    update(this.whole, { hidden: !frame.view.zoom[0], disabled: !canBeRecut });
    this.chart.label(
      format.withUnits({ name: format.quantity(frame), units: frame.units }),
      stride > 1 ? `one in ${stride} of the ${frame.shape[0]} values` : "",
    );
    this.chart.draw({
      across: new Axis([positions[0], positions[all.length - 1]], { title: format.withUnits(ruler), isWhole }),
      up: scale.axis,
      positions,
      series: [{ colour: ACCENT, values: order.map((cell) => line.values[cell]) }],
      mark: probed?.part.positions[0][probed.offsets[0]],
    });
  }

  /** Returns the index of the cell under the pointer. */
  pointedCell() {
    return this.#pointer === null || this.#pointer >= this.#cells.length ? undefined : [this.#cells[this.#pointer]];
  }

  remove() {
    this.chart.remove();
  }
}
