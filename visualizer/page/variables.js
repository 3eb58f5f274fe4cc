/** The list of all that the run has put. The user picks the variable to show, and the scalars to chart beside it. */

import { copyOf, find, update, write } from "./dom.js";

/** @import { Entry } from "./api.js" */

/** A longer list is cut, and says so. */
const MAX_ROWS = 500;

/** So many scalars are charted until the user picks some. */
const FIRST_SCALARS = 3;

/** It puts "u2" before "u10". */
const { compare } = new Intl.Collator("en", { numeric: true });

const menu = find("#variables", HTMLElement);
const search = find("input", HTMLInputElement, menu);

/** @param {Entry[]} entries */
export function firstScalars(entries) {
  const names = entries.filter(({ isFollowed }) => isFollowed).map(({ name }) => name);
  return names.sort(compare).slice(0, FIRST_SCALARS);
}

export class Variables {
  /** @type {{entries: Entry[], chosen: string | null, charted: string[]}} */
  #listed = { entries: [], chosen: null, charted: [] };
  #drawn = "";

  /** @param {(name: string) => void} choose @param {(names: string[]) => void} chart */
  constructor(choose, chart) {
    this.choose = choose;
    this.chart = chart;
    menu.addEventListener("toggle", () => this.#draw());
    search.oninput = () => this.#draw();
    search.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      menu.querySelector("li button:enabled")?.dispatchEvent(new MouseEvent("click"));
    };
  }

  /** @param {Entry[]} entries @param {string | null} chosen @param {string[]} charted */
  show(entries, chosen, charted) {
    this.#listed = { entries, chosen, charted };
    write("#variable", chosen ?? "none");
    write("#count", entries.length > 1 ? `of ${entries.length}` : "");
    this.#draw();
  }

  /** An open list is left alone unless it changes, so that it can be scrolled and clicked while steps pass. */
  #draw() {
    if (!menu.matches(":popover-open")) return;
    const drawn = JSON.stringify([this.#listed.entries, this.#listed.chosen, search.value]);
    if (drawn !== this.#drawn) {
      this.#drawn = drawn;
      const wanted = search.value.trim().toLowerCase();
      const found = this.#listed.entries.filter(({ name }) => name.toLowerCase().includes(wanted));
      found.sort((a, b) => compare(a.name, b.name));
      find("ul", HTMLElement, menu).replaceChildren(...found.slice(0, MAX_ROWS).map((entry) => this.#row(entry)));
      const more = found.length > MAX_ROWS ? `There are ${found.length - MAX_ROWS} more. Search to find them.` : "";
      write("p", found.length ? more : "No variable has such a name.", menu);
    }
    for (const box of find("ul", HTMLElement, menu).querySelectorAll("input"))
      update(box, { checked: this.#listed.charted.includes(box.value) });
  }

  /** @param {Entry} entry */
  #row(entry) {
    const { name, kind, reason, isOnRequest, isFollowed } = entry;
    const row = copyOf("#entry");
    const button = find("button", HTMLButtonElement, row);
    const box = find("input", HTMLInputElement, row);
    update(button, { textContent: name, disabled: reason !== null, ariaCurrent: String(name === this.#listed.chosen) });
    button.onclick = () => {
      menu.hidePopover();
      this.choose(name);
    };
    const facts = [
      kind,
      isOnRequest && "computed on request",
      kind === "scalar" && !isFollowed && "charted only by itself",
    ]
      .filter(Boolean)
      .join(", ");
    write("span", reason === null ? facts : `cannot be drawn, because ${reason}`, row);
    find("label", HTMLElement, row).hidden = !isFollowed;
    update(box, { value: name, ariaLabel: `Chart ${name}` });
    box.onchange = () => {
      const others = this.#listed.charted.filter((own) => own !== name);
      this.chart(box.checked ? [...others, name] : others);
    };
    return row;
  }
}
