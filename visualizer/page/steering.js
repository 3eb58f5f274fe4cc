/** The controls for the simulation's parameters, and for pausing it. */

import { copyOf, find, write } from "./dom.js";
import { ask } from "./feed.js";

/** @import { Parameter, Request, State } from "./api.js" */

const pause = find("#pause", HTMLButtonElement);
const single = find("#single", HTMLButtonElement);
const list = find("#parameters", HTMLElement);

/** @type {Map<string, {value: number, before: number}>} What this browser has asked for, until the value changes. */
const asked = new Map();
/** @type {Map<string, number>} The values that wait for the request under way. Only the newest of each is kept. */
const unsent = new Map();
let isSending = false;
let declarations = "";
/** @type {Parameter[]} */
let newest = [];

/** Sends a request, shows any refusal, and returns whether it was accepted. @param {Request} request */
async function steer(request) {
  const refusal = await ask(request).then(
    () => "",
    (error) => String(error.message),
  );
  write("#refusal", refusal);
  find("#refusal", HTMLElement).hidden = !refusal;
  return !refusal;
}

/** @param {string} name @param {number} value */
async function set(name, value) {
  asked.set(name, { value, before: newest.find((parameter) => parameter.name === name)?.value ?? NaN });
  unsent.set(name, value);
  showValues(newest, true);
  if (isSending) return;
  isSending = true;
  for (const change of unsent) {
    unsent.delete(change[0]);
    if (!(await steer({ set: change }))) asked.delete(change[0]);
  }
  isSending = false;
  showValues(newest, true);
}

/** @param {Parameter} parameter */
function row({ name, kind, range: [min, max] }) {
  const element = copyOf("#parameter");
  const [field, slider] = element.querySelectorAll("input");
  write("span", name, element);
  Object.assign(field, {
    min,
    max,
    step: kind === "number" ? "any" : 1,
    ariaLabel: name,
    title: `From ${min} to ${max}`,
  });
  Object.assign(slider, {
    min,
    max,
    step: kind === "number" ? 10 ** Math.floor(Math.log10((max - min) / 200)) : 1,
    ariaLabel: `${name}, slider`,
  });
  if (kind === "switch") {
    field.type = "checkbox";
    slider.hidden = true;
  }
  field.onchange = () => {
    const value = kind === "switch" ? Number(field.checked) : field.valueAsNumber;
    if (Number.isFinite(value)) void set(name, value);
  };
  slider.oninput = () => set(name, slider.valueAsNumber);
  return element;
}

/** @param {Parameter[]} parameters @param {boolean} isNewest */
function showValues(parameters, isNewest) {
  for (const [place, { name, value }] of parameters.entries()) {
    const [field, slider] = list.children[place].querySelectorAll("input");
    const pending = isNewest ? asked.get(name) : undefined;
    if (pending && (value === pending.value || (value !== pending.before && !slider.matches(":active"))))
      asked.delete(name);
    const shown = isNewest ? (asked.get(name)?.value ?? value) : value;
    list.children[place].classList.toggle("asked", shown !== value);
    slider.value = String(shown);
    field.checked = shown !== 0;
    if (document.activeElement !== field) field.value = String(shown);
  }
}

/**
 * Shows the controls, with the parameters of the frame that is shown. They are disabled unless it is the newest.
 * @param {State} state @param {Parameter[]} parameters @param {boolean} isNewest
 */
export function showSteering({ phase, isSteerable, isPaused, isReadOnly }, parameters, isNewest) {
  find("#steering", HTMLElement).hidden = !isSteerable && !parameters.length;
  const declared = JSON.stringify(parameters.map(({ name, kind, range }) => [name, kind, range]));
  if (declared !== declarations) list.replaceChildren(...parameters.map(row));
  declarations = declared;
  newest = parameters;
  if (phase !== "live") asked.clear();
  showValues(parameters, isNewest);
  write("#pause", isPaused ? "Resume" : "Pause");
  write("#rights", isReadOnly ? "– read-only" : isNewest ? "" : "– as it was then");
  pause.onclick = () => steer(isPaused ? "resume" : "pause");
  pause.disabled = single.disabled = isReadOnly || !isSteerable || phase !== "live";
  for (const input of list.querySelectorAll("input")) input.disabled = pause.disabled || !isNewest;
}

single.onclick = () => steer("step");
