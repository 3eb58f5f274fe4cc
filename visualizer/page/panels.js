/** The slices or the line of a frame, the sliders of its further axes, and the reading under the pointer. */

import { copyOf, find, update, write } from "./dom.js";
import * as format from "./format.js";
import { Line } from "./line.js";
import { Panel } from "./panel.js";
import { partsOf } from "./shown.js";

/** @import { ChosenView } from "./feed.js" */
/** @import { Shown } from "./shown.js" */

const outer = find("#outer", HTMLElement);

export class Panels {
  /** @type {(Panel | Line)[]} */
  #panels = [];
  #kinds = "";
  /** @type {Shown | undefined} */
  #shown;

  /** @param {() => ChosenView} view @param {(change: Partial<ChosenView>) => void} changeView */
  constructor(view, changeView) {
    this.view = view;
    this.changeView = changeView;
  }

  /** @param {Shown | undefined} shown */
  show(shown) {
    this.#shown = shown;
    this.#showReading();
    if (!shown) return;
    const parts = partsOf(shown.frame, "slice", "line");
    const kinds = parts.map(({ role }) => role.kind);
    if (this.#kinds !== String(kinds)) {
      this.#kinds = String(kinds);
      for (const panel of this.#panels) panel.remove();
      this.#panels = kinds.map((kind, place) => new (kind === "line" ? Line : Panel)(this.#handlers(place)));
      find("#panels", HTMLElement).prepend(...this.#panels.map(({ element }) => element));
    }
    const asked = shown.canBeRecut ? this.view() : undefined;
    parts.forEach((part, place) => this.#panels[place].draw(shown, part, asked?.at[place] ?? null));
    this.#showOuterAxes(shown, asked?.outer ?? []);
    this.#showReading();
  }

  /** @param {number} place @returns {import("./panel.js").Handlers} */
  #handlers(place) {
    return {
      slide: (index) => this.changeView({ at: this.view().at.with(place, index) }),
      zoom: (window) => this.#shown?.canBeRecut && this.changeView({ zoom: this.view().zoom.with(place, window) }),
      pin: (probe) => this.changeView({ probe }),
      point: () => this.#showReading(),
    };
  }

  /** @param {Shown} shown @param {number[]} asked */
  #showOuterAxes({ frame, canBeRecut }, asked) {
    if (outer.children.length !== frame.outer.length) outer.replaceChildren(...frame.outer.map(() => copyOf("#axis")));
    for (const [axis, { ruler, extent, index, position, width }] of frame.outer.entries()) {
      const slider = find("input", HTMLInputElement, outer.children[axis]);
      write("b", format.place(ruler, index, position, width), outer.children[axis]);
      update(slider, {
        ariaLabel: `Slice on ${ruler.name}`,
        max: String(extent - 1),
        value: String(asked[axis] ?? index),
        disabled: !canBeRecut,
      });
      slider.oninput = () =>
        this.changeView({ outer: [...outer.querySelectorAll("input")].map((own) => own.valueAsNumber) });
    }
  }

  #showReading() {
    const cell = this.#panels.map((panel) => panel.pointedCell()).find(Boolean);
    write("#probe", cell && this.#shown ? this.#shown.describe(cell) : "");
  }
}
