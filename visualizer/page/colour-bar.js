/** The colour bar, with the controls that set its range and its kind of scale. */

import { showTicks } from "./axis.js";
import { find, setOptions, update, watchSize, write } from "./dom.js";
import * as format from "./format.js";
import { NumberBox } from "./number-box.js";
import { paintBar } from "./scale.js";

/** @import { DisplayOptions, Palette } from "./api.js" */
/** @import { Shown } from "./shown.js" */

const colours = find("#colours", HTMLSelectElement);
const bar = find("#bar", HTMLCanvasElement);
const lock = find("#lock", HTMLInputElement);
const log = find("#log", HTMLInputElement);
const limits = find(".range", HTMLElement);
const message = find("#range-refusal", HTMLElement);

export class ColourBar {
  /** @type {Shown | undefined} */
  #shown;
  /** @type {number[] | undefined} Limits in the wrong order. They stay in the boxes while the user types the other. */
  #crossed;
  #refusal = "";
  #size = watchSize(bar, () => this.#draw());
  #boxes = ["#low", "#high"].map(
    (id, end) =>
      new NumberBox(
        find(id, HTMLInputElement),
        (value) => this.#setRange((this.#crossed ?? this.#range()).with(end, value)),
        (why) => this.#refuse(why),
      ),
  );

  /** @param {Palette} palette @param {(change: Partial<DisplayOptions>) => void} changeLook */
  constructor(palette, changeLook) {
    this.names = palette.maps.map(({ name }) => name);
    this.changeLook = changeLook;
    colours.onchange = () => changeLook({ colours: colours.value });
    log.onchange = () => changeLook({ log: log.checked });
    lock.onchange = () => {
      const [low, high] = this.#range();
      if (!lock.checked) this.#setRange(null);
      else if (low < high) this.#setRange([low, high]);
      else this.#refuse("All values are the same, so there is no range to lock. Type a limit instead.");
    };
    const abandon = () => {
      this.#crossed = undefined;
      this.#draw();
    };
    limits.addEventListener("keydown", ({ key }) => key === "Escape" && abandon());
    limits.addEventListener("focusout", ({ relatedTarget }) => {
      if (!(relatedTarget instanceof Node && limits.contains(relatedTarget))) abandon();
    });
  }

  /** @param {Shown} shown */
  show(shown) {
    if (this.#shown && format.quantity(shown.frame) !== format.quantity(this.#shown.frame)) {
      this.#crossed = undefined;
      this.#refusal = "";
    }
    this.#shown = shown;
    this.#draw();
  }

  /** Returns the limits that the user has set, or else the frame's own. */
  #range() {
    return this.#shown?.look.range ?? this.#shown?.frame.range ?? [0, 1];
  }

  /** @param {number[] | null} range */
  #setRange(range) {
    if (range && !(range[0] < range[1])) {
      const [low, high] = format.ends(range);
      this.#crossed = range;
      this.#refuse(`The low limit, ${low}, must be below the high limit, ${high}.`);
      return;
    }
    this.#crossed = undefined;
    this.#refusal = "";
    this.changeLook({ range: range && [range[0], range[1]] });
  }

  /** @param {string} why */
  #refuse(why) {
    this.#refusal = why;
    this.#draw();
  }

  #draw() {
    if (!this.#shown) return;
    const { frame, look, scale } = this.#shown;
    const range = this.#crossed ?? this.#range();
    const rounded = format.ends(range);
    for (const [end, box] of this.#boxes.entries()) {
      const isTyped = range[end] !== frame.range?.[end] && frame.range !== null;
      box.show(isTyped ? String(range[end]) : look.range || frame.range ? rounded[end] : "");
      update(box.input, { ariaInvalid: String(Boolean(this.#crossed)) });
    }
    update(lock, { checked: look.range !== null });
    update(log, { checked: look.log });
    setOptions(colours, this.names, Math.max(0, this.names.indexOf(look.colours)));
    paintBar(bar, scale);
    const ticks = look.range || frame.range ? scale.axis.ticks(this.#size.width, false) : [];
    showTicks(find(".range .ticks", HTMLElement), ticks, this.#size.width, false);
    write("#units", frame.units ?? "");
    update(message, {
      hidden: !this.#refusal,
      textContent:
        this.#refusal && `${this.#refusal} The range in use is ${format.ends(scale.axis.ends).join(" to ")}.`,
    });
  }
}
