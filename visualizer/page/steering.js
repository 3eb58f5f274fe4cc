/** The controls for the simulation's parameters, and for pausing it. A box always shows the value that is in force. */

import { copyOf, find, update, write } from "./dom.js";
import { ask } from "./feed.js";
import { NumberBox } from "./number-box.js";

/** @import { Parameter, Request, State } from "./api.js" */

/** If a step ends this long after a value was accepted and still has another, someone else has set that. */
const OVERRULED_MS = 1000;

const ABANDONED = "The pause ended, because every browser that had asked for it was closed or cut off.";

const pause = find("#pause", HTMLButtonElement);
const single = find("#single", HTMLButtonElement);
const list = find("#parameters", HTMLElement);

/** @type {Map<string, {value: number, at: number}>} What this browser has asked for, until a step settles it. */
const asked = new Map();
/** @type {Map<string, number>} The values that wait for the request under way. Only the newest of each is kept. */
const unsent = new Map();
let isSending = false;
let declarations = "";
/** @type {ReturnType<newRow>[]} */
let rows = [];
let redraw = () => {};

/** @param {string} why */
function showRefusal(why) {
  update(find("#refusal", HTMLElement), { textContent: why, hidden: !why });
}

/** Sends a request, shows any refusal, and returns whether it was accepted. @param {Request} request */
async function steer(request) {
  const refusal = await ask(request).then(
    () => "",
    (error) => String(error.message),
  );
  showRefusal(refusal);
  return !refusal;
}

/** @param {string} name @param {number} value */
async function set(name, value) {
  asked.set(name, { value, at: performance.now() });
  unsent.set(name, value);
  redraw();
  if (isSending) return;
  isSending = true;
  for (const change of unsent) {
    unsent.delete(change[0]);
    if (!(await steer({ set: change }))) asked.delete(change[0]);
  }
  isSending = false;
  redraw();
}

/** @param {Parameter} parameter */
function newRow({ name, kind, range: [min, max] }) {
  const element = copyOf("#parameter");
  const [field, slider] = element.querySelectorAll("input");
  write("span", name, element);
  Object.assign(field, { ariaLabel: name, title: `From ${min} to ${max}` });
  Object.assign(slider, {
    min,
    max,
    step: kind === "number" ? Number(`1e${Math.floor(Math.log10((max - min) / 200))}`) : 1,
    ariaLabel: `${name}, slider`,
    hidden: kind === "switch" || !(max - min > 0 && max - min < Infinity),
  });
  slider.oninput = () => set(name, slider.valueAsNumber);
  if (kind !== "switch")
    return { element, field, slider, box: new NumberBox(field, (value) => set(name, value), showRefusal) };
  field.type = "checkbox";
  // The box shows the value in force, so a second click takes back what the first asked for.
  field.onchange = () => set(name, asked.has(name) ? Number(!asked.get(name)?.value) : Number(field.checked));
  return { element, field, slider };
}

/**
 * Shows the controls. With the parameters of a `held` frame, it shows those, and they cannot be changed.
 * `steppedAt` is when the simulation ended its newest step.
 * @param {State} state @param {Parameter[] | undefined} held @param {number} steppedAt
 */
export function showSteering(state, held, steppedAt) {
  const { phase, isSteerable, isPaused, wasPauseAbandoned, isReadOnly } = state;
  const parameters = held ?? state.parameters;
  const isDisabled = isReadOnly || !isSteerable || phase !== "live";
  redraw = () => showSteering(state, held, steppedAt);
  update(find("#steering", HTMLElement), { hidden: !isSteerable && !parameters.length });
  const declared = JSON.stringify(parameters.map(({ name, kind, range }) => [name, kind, range]));
  if (declared !== declarations) {
    declarations = declared;
    rows = parameters.map(newRow);
    list.replaceChildren(...rows.map(({ element }) => element));
  }
  for (const [name, { value, at }] of asked) {
    const isInForce = state.parameters.some((own) => own.name === name && own.value === value);
    if (phase !== "live" || isInForce || steppedAt > at + OVERRULED_MS) asked.delete(name);
  }
  for (const [place, { name, kind, value }] of parameters.entries()) {
    const { element, field, slider, box } = rows[place];
    const wanted = held ? undefined : asked.get(name)?.value;
    const text = kind === "switch" ? (wanted ? "On" : "Off") : wanted;
    box?.show(String(value));
    update(field, { checked: value !== 0, disabled: isDisabled || Boolean(held) });
    update(slider, { value: String(wanted ?? value), disabled: field.disabled });
    write(".asked", wanted === undefined ? "" : `${text} is asked for.`, element);
  }
  write("#pause", isPaused ? "Resume" : "Pause");
  write("#rights", isReadOnly ? "read-only" : held ? "as it was then" : "");
  write("#abandoned", wasPauseAbandoned && !isPaused ? ABANDONED : "");
  pause.onclick = () => steer(isPaused ? "resume" : "pause");
  for (const button of [pause, single]) update(button, { disabled: isDisabled });
}

single.onclick = () => steer("step");
