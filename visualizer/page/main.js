/** Follows the visualizer's status and the user's choices, picks the one frame to show, and has the page draw it. */

import * as address from "./address.js";
import { Charts } from "./charts.js";
import { ColourBar } from "./colour-bar.js";
import { find, setOptions, update, write } from "./dom.js";
import { fetchPalette, fetchStatus, fetchStill } from "./feed.js";
import * as format from "./format.js";
import { Header } from "./header.js";
import { History } from "./history.js";
import { Panels } from "./panels.js";
import { editShapes, showShapes } from "./shapes.js";
import { Shown } from "./shown.js";
import { saveSnapshot } from "./snapshot.js";
import { Space } from "./space.js";
import { showSteering } from "./steering.js";
import { Variables, firstScalars } from "./variables.js";

/** @import { DisplayOptions, Frame, Poll, State, StatusReply } from "./api.js" */
/** @import { ChosenView } from "./feed.js" */

const RETRY_MS = 1000;

const main = find("main", HTMLElement);
const component = find("#component", HTMLSelectElement);
const solid = find("#solid", HTMLInputElement);
const blocks = find("#blocks", HTMLSelectElement);
const stretch = find("#stretch", HTMLInputElement);
const scrub = find("#scrub", HTMLInputElement);

/** @type {Pick<Poll, "serial" | "frame">} What the visualizer need not send again. */
const known = {};
const header = new Header();
const palette = await retry(fetchPalette);
let choices = address.load(palette.look);
let past = new History();
/** @type {string | null} The run that `past` belongs to. */
let run = null;
/** @type {State | undefined} */
let state;
/** When the simulation ended its newest step, by this browser's clock. */
let steppedAt = 0;
/** Why the chosen view has no frame. */
let fault = "";
/** Why another variable is shown than the address named. */
let substitution = "";
let viewChanged = new AbortController();

const colourBar = new ColourBar(palette, changeLook);
const panels = new Panels(() => choices.view, changeView);
const charts = new Charts();
const space = new Space({ look: () => choices.look, changeLook, render, release: () => hold(undefined), redraw: draw });
const variables = new Variables(chooseVariable, (names) => {
  choices.charts = names;
  onChoice();
});

/** Tries until the visualizer answers. @template T @param {() => Promise<T>} attempt */
async function retry(attempt) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      header.fail(error instanceof Error ? error.message : String(error));
      // The page now shows another state than the visualizer's, and needs to hear that one at once.
      known.serial = undefined;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function follow() {
  let drawn = Promise.resolve();
  for (;;) {
    const news = await retry(() => {
      viewChanged = new AbortController();
      const asking = fetchStatus({ ...choices.view, log: choices.look.log }, choices.solid, known, viewChanged.signal);
      return asking.catch((error) => (error.name === "AbortError" ? undefined : Promise.reject(error)));
    });
    if (!news) continue;
    await drawn;
    const isNews = news.serial !== known.serial || news.id !== null;
    take(news);
    if (!isNews) continue;
    // The next frame travels while this one is drawn. A tab in the background has no animation frames.
    drawn = new Promise((resolve) => [requestAnimationFrame(resolve), setTimeout(resolve, RETRY_MS)]).then(() => {
      draw();
    });
  }
}

/** @param {StatusReply} news */
function take(news) {
  const { frame } = news;
  header.hear(news);
  if (news.serial !== known.serial) state = news.state;
  if (!state) return;
  steppedAt = performance.now() - 1000 * (news.age ?? Infinity);
  known.serial = news.serial;
  if (state.run && state.run !== run) {
    if (run) header.markNewRun();
    run = state.run;
    past = new History();
    fault = "";
    substitution = "";
  }
  if (news.id === null) return;
  known.frame = news.id;
  fault = news.fault ?? "";
  if (frame?.run !== run) return;
  if (past.isBackInTime(frame)) past = new History();
  past.add(frame);
  // A browser that comes after the run's end gets whichever frame there is.
  if (state.phase === "live" || past.framesOf(choices.view).length) return;
  const asked = choices.view.variable ?? frame.variable;
  if (asked !== frame.variable) {
    Object.assign(choices.look, { range: null, isovalue: null, surface: null });
    substitution = `The run has ended, and the visualizer has no frame of "${asked}".`;
  }
  choices.view = viewOf(frame);
  address.save(choices);
}

/** @param {Frame} frame @returns {ChosenView} */
function viewOf({ variable, view: { component, outer, at, zoom, edges, arrows, sizes, peaks } }) {
  return { variable, component, outer, at, zoom, edges, arrows, sizes, peaks, probe: choices.view.probe };
}

function shownFrame() {
  return past.held ?? (fault ? undefined : past.framesOf(choices.view).at(-1));
}

/** Draws the whole page from one frame. If it `isUrgent`, even the slow parts are drawn before this returns. */
function draw(isUrgent = false) {
  if (!state) return undefined;
  const frame = shownFrame();
  const shown = frame && new Shown(frame, choices, palette, state.phase === "live" && !past.held);
  const name = frame?.variable ?? choices.view.variable;
  const charted = choices.charts ?? firstScalars(state.entries);
  update(main, { hidden: !state.entries.length && !frame && !state.isSteerable, className: frame?.kind ?? "blank" });
  header.show(frame, Boolean(past.held));
  variables.show(state.entries, name, charted);
  showSteering(state, past.held?.parameters, steppedAt);
  showNotes(shown, name);
  panels.show(shown);
  space.show(shown, isUrgent);
  if (!shown) return undefined;
  showControls(shown);
  showShapes(shown, choices.view);
  colourBar.show(shown);
  const own = shown.frame.kind === "scalar" ? [shown.frame.variable] : [];
  charts.show(shown, past, [...new Set([...own, ...charted])], isUrgent);
  return shown;
}

/** @param {Shown | undefined} shown @param {string | null} name */
function showNotes(shown, name) {
  const absence = state?.phase === "live" ? "Waiting for a step that has" : "The page has no frame of";
  const notes = shown ? [substitution, ...shown.frame.notes, ...shown.scale.notes].filter(Boolean) : [];
  const named = choices.frame;
  if (shown && named && (named.run !== shown.frame.run || named.step !== shown.frame.step))
    notes.push(`The address names step ${named.step} of run ${format.run(named.run)}, which this page does not have.`);
  write("#notes", notes.join(" "));
  write("#absence", shown ? "" : fault ? `Nothing is shown, since ${fault}.` : name ? `${absence} "${name}".` : "");
}

/** @param {Shown} shown */
function showControls({ frame, look, canBeRecut }) {
  const frames = past.framesOf(choices.view);
  setOptions(component, [frame.whole, ...frame.components], (frame.component ?? -1) + 1);
  update(component, { hidden: !frame.components.length || frame.kind === "scalar" });
  update(solid, { checked: choices.solid, disabled: !canBeRecut || frame.shape.length < 3 });
  const { peaks } = canBeRecut ? choices.view : frame.view;
  update(blocks, {
    hidden: !frame.parts.some((part) => part.blocks),
    disabled: !canBeRecut,
    value: peaks ? "maxima" : "means",
  });
  update(stretch, { checked: look.stretch });
  update(scrub, {
    max: String(frames.length - 1),
    value: String(frames.findLastIndex(({ step }) => step <= frame.step)),
  });
  update(find("#latest", HTMLButtonElement), { disabled: !past.held });
}

function onChoice() {
  choices.frame = null;
  const frame = draw()?.frame;
  const view = past.held ? viewOf(past.held) : { ...choices.view, variable: frame?.variable ?? choices.view.variable };
  address.save({ ...choices, view, frame: past.held ? { run: past.held.run, step: past.held.step } : null });
}

/** @param {Partial<DisplayOptions>} change */
function changeLook(change) {
  Object.assign(choices.look, change);
  // The writer makes the histogram's bins.
  if ("log" in change) askAgain();
  // A picture at full quality is of the old look, and its frame was held only for its sake.
  if (space.dropStill()) past.held = undefined;
  onChoice();
}

/** Asks the visualizer for another view. A held frame stays. @param {Partial<ChosenView>} change */
function changeView(change) {
  Object.assign(choices.view, change);
  askAgain();
  onChoice();
}

function askAgain() {
  fault = "";
  if (state?.phase === "live") known.frame = undefined;
  viewChanged.abort();
}

/** Shows another quantity. The limits and the isovalue were chosen for the old one. @param {Partial<ChosenView>} change */
function changeQuantity(change) {
  Object.assign(choices.look, { range: null, isovalue: null, surface: null });
  past.held = undefined;
  changeView(change);
}

/** The slices, the probe and the shapes stay, since another variable often has the same grid or mesh. @param {string} name */
function chooseVariable(name) {
  if (name === shownFrame()?.variable) return;
  const { at, probe, edges, arrows, sizes, peaks } = choices.view;
  changeQuantity({ ...address.defaultView(name), at, probe, edges, arrows, sizes, peaks });
}

/** @param {Frame | undefined} frame */
function hold(frame) {
  past.held = frame;
  onChoice();
}

/**
 * Has the newest step rendered from every cell, hands the picture to `load`, and holds its frame.
 * @param {number[]} size @param {(frame: Frame, picture: Blob) => Promise<void>} load
 */
async function render(size, load) {
  const asked = JSON.stringify(choices);
  const { frame, picture } = await fetchStill(choices.view, choices.look, size);
  await load(frame, picture);
  // The user or the simulation may have moved on meanwhile.
  if (frame.run === run && asked === JSON.stringify(choices)) hold(frame);
}

/** Lets one card fill the window, or with none shows them all. @param {Element | null} card */
function fillWith(card) {
  for (const own of main.querySelectorAll(".card")) own.classList.toggle("filling", own === card);
  draw(true);
}

component.onchange = () => changeQuantity({ component: component.selectedIndex ? component.selectedIndex - 1 : null });
editShapes(changeView);
blocks.onchange = () => changeView({ peaks: blocks.value === "maxima" });
stretch.onchange = () => changeLook({ stretch: stretch.checked });
solid.onchange = () => {
  choices.solid = solid.checked;
  changeView({});
};
scrub.oninput = () => hold(past.framesOf(choices.view).slice(0, -1)[scrub.valueAsNumber]);
find("#latest", HTMLButtonElement).onclick = () => hold(undefined);
find("#save", HTMLButtonElement).onclick = () => {
  const shown = draw(true);
  if (shown) saveSnapshot(shown);
};
main.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.matches(".fill")) fillWith(target.closest(".card:not(.filling)"));
});
addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape" && !(target instanceof HTMLInputElement)) fillWith(null);
});
addEventListener("hashchange", () => {
  choices = address.load(palette.look);
  past.held = past.framesOf(choices.view).find(({ step }) => run === choices.frame?.run && step === choices.frame.step);
  space.dropStill();
  askAgain();
  draw();
});
void follow();
