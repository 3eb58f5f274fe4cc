/** A box that shows a number which is in force, and lets the user type another. Enter sends it, and Escape cancels. */

import * as format from "./format.js";

export class NumberBox {
  #inForce = "";
  #isEdited = false;

  /** @param {HTMLInputElement} input @param {(value: number) => void} onNumber @param {(why: string) => void} onRefusal */
  constructor(input, onNumber, onRefusal) {
    this.input = input;
    const send = () => {
      if (!this.#isEdited) return;
      const text = input.value;
      const value = format.parse(text);
      this.#cancel();
      if (Number.isNaN(value)) onRefusal(`"${text}" is not a number. Write it like 0.5 or 5e-3.`);
      else onNumber(value);
    };
    input.oninput = () => (this.#isEdited = true);
    input.onblur = send;
    input.onkeydown = ({ key }) => {
      if (key === "Enter") send();
      if (key === "Escape") this.#cancel();
    };
  }

  /** Shows the number in force, unless the user is typing. @param {string} text */
  show(text) {
    const { input } = this;
    this.#inForce = text;
    if (this.#isEdited || input.value === text) return;
    input.value = text;
    // The box never shrinks, so that its neighbours stand still.
    if (input.size < text.length) input.size = text.length;
    // What the user types next must replace the number, and not be added to one that they have not seen.
    if (document.activeElement === input) input.select();
  }

  #cancel() {
    this.#isEdited = false;
    this.show(this.#inForce);
  }
}
