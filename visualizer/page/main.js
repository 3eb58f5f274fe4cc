/** Follows the visualizer's status, and keeps the page in step with it and with the user's choices. */

import * as address from "./address.js";
import { drawCharts } from "./charts.js";
import { find, setOptions, update, write } from "./dom.js";
import { fetchPalette, fetchStatus } from "./feed.js";
import * as format from "./format.js";
import { History } from "./history.js";
import { Panel } from "./panel.js";
import { Scale, paintBar } from "./scale.js";
import { saveSnapshot } from "./snapshot.js";
import { Space } from "./space.js";
import { showSteering } from "./steering.js";

/** @import { Frame, Phase, Poll, StatusReply } from "./api.js" */

const RETRY_MS = 1000;
/** The charts are drawn at most this often. They cost more than the slices, and nobody reads them faster. */
const CHART_MS = 400;
const PHASES = { waiting: "Waiting", live: "Live", ended: "Ended", lost: "Lost" };

const [variable, component, colours] = ["#variable", "#component", "#colours"].map((id) => find(id, HTMLSelectElement));
const [low, high, lock, log, solid, scrub] = ["#low", "#high", "#lock", "#log", "#solid", "#scrub"].map((id) =>
  find(id, HTMLInputElement),
);

const palette = await retry(fetchPalette);
const choices = address.load(palette.look);
const past = new History();
const space = new Space(choices, onLook);
/** @type {Panel[]} */
const panels = [];
/** @type {StatusReply | undefined} */
let status;
let heardAt = 0;
let chartedAt = 0;
let chartTimer = 0;
let viewChanged = new AbortController();

/** Tries until the visualizer answers. @template T @param {() => Promise<T>} attempt */
async function retry(attempt) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const reason = error instanceof Error ? error.message : String(error);
      if (document.body.dataset.phase !== "ended") {
        showPhase(
          "lost",
          `No answer from slabwire-view. Check that it runs, and that your ssh tunnel is up. (${reason})`,
        );
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** @param {Phase} phase @param {string} detail */
function showPhase(phase, detail, isPaused = false) {
  document.body.dataset.phase = phase;
  write("#phase", isPaused ? "Paused" : PHASES[phase]);
  write("#detail", detail);
  find("#detail", HTMLElement).hidden = !detail;
}

function showAge() {
  const age = status?.age ?? null;
  const isLive = document.body.dataset.phase === "live" && age !== null && !past.held;
  write("#age", isLive ? format.duration(age + (performance.now() - heardAt) / 1000) : "–");
}

function showProbe() {
  const cell = panels.map((panel) => panel.probe()).find(Boolean);
  const frame = past.shown;
  const value =
    cell && (Number.isNaN(cell.value) ? "no value" : `${format.number(cell.value, 7)} ${frame?.units ?? ""}`);
  write("#probe", cell && frame ? `${format.quantity(frame)}[${cell.indices.join(", ")}] = ${value}` : "");
}

/** @param {Frame} frame @param {Scale} scale @param {boolean} isLive */
function showControls(frame, scale, isLive) {
  const { look } = choices;
  setOptions(component, ["magnitude", ...frame.components], (frame.component ?? -1) + 1);
  setOptions(
    colours,
    palette.maps.map(({ name }) => name),
    palette.maps.findIndex((map) => map.colours === scale.colours),
  );
  component.hidden = !frame.components.length;
  lock.checked = look.range !== null;
  log.checked = look.log;
  solid.checked = choices.solid;
  for (const [input, end] of /** @type {const} */ ([
    [low, scale.low],
    [high, scale.high],
  ])) {
    if (document.activeElement !== input && high.validity.valid)
      input.value = look.range ? String(end) : format.number(end, 4);
  }
  paintBar(find("#bar", HTMLCanvasElement), scale);
  for (const control of [variable, component, solid, ...panels.flatMap((panel) => [panel.slider, panel.whole])])
    update(control, { disabled: !isLive || (control === solid && frame.shape.length < 3) });
  scrub.max = String(past.frames.length - 1);
  scrub.value = String(past.frames.indexOf(frame));
  find("#latest", HTMLButtonElement).disabled = !past.held;
  write("#units", frame.units ?? "");
  write("#step", String(frame.step));
  write("#time", frame.time === null ? "–" : format.number(frame.time, 7));
}

/** @param {number} place */
function makePanel(place) {
  return new Panel({
    slide: (index) => changeView({ at: choices.view.at.with(place, index) }),
    zoom: (window) => changeView({ zoom: choices.view.zoom.with(place, window) }),
    pin: (probe) => changeView({ probe }),
    point: showProbe,
  });
}

function draw() {
  const frame = past.shown;
  if (!status) return;
  const { state } = status;
  find("main", HTMLElement).hidden = !state.variables.length && !frame && !state.isSteerable;
  find("main", HTMLElement).classList.toggle("blank", !frame);
  setOptions(variable, state.variables, state.variables.indexOf(choices.view.variable ?? frame?.variable ?? ""));
  if (!frame) return showSteering(state, state.parameters, true);
  const scale = new Scale(choices.look, frame.range, palette);
  const slices = frame.parts.filter(({ role }) => role.kind === "slice");
  if (panels.length !== slices.length) {
    panels
      .splice(0, Infinity, ...slices.map((_, place) => makePanel(place)))
      .forEach((panel) => panel.element.remove());
    find("#panels", HTMLElement).prepend(...panels.map((panel) => panel.element));
    // With no slices, the histogram goes among the other charts.
    find(slices.length ? "#panels" : "aside", HTMLElement).append(find("#spread", HTMLElement));
  }
  showControls(frame, scale, state.phase === "live");
  showSteering(state, frame.parameters, !past.held);
  space.show(frame, scale, state.phase === "live" && !past.held);
  slices.forEach((slice, place) => panels[place].draw(frame, slice, scale, past.held ? null : choices.view.at[place]));
  clearTimeout(chartTimer);
  chartTimer = setTimeout(
    () => {
      chartedAt = performance.now();
      drawCharts(frame, scale, past.samples);
    },
    chartedAt + CHART_MS - performance.now(),
  );
  showProbe();
}

function onLook() {
  address.save(choices);
  draw();
}

/** @param {Partial<import("./api.js").DisplayOptions>} change */
function changeLook(change) {
  Object.assign(choices.look, change);
  space.dropRendering();
  onLook();
}

/** Asks for another view of the newest step. @param {Partial<import("./feed.js").ChosenView>} change */
function changeView(change) {
  Object.assign(choices.view, change);
  past.held = undefined;
  space.dropRendering();
  address.save(choices);
  viewChanged.abort();
}

async function follow() {
  /** @type {Pick<Poll, "serial" | "frame">} */
  const known = {};
  let fault = "";
  let drawn = Promise.resolve();
  for (;;) {
    const news = await retry(() => {
      viewChanged = new AbortController();
      // After a failure the page shows another state than the visualizer's, and needs to hear it at once.
      if (document.body.dataset.phase !== status?.state.phase) known.serial = undefined;
      const asking = fetchStatus(choices.view, choices.solid, known, viewChanged.signal);
      return asking.catch((error) => (error.name === "AbortError" ? undefined : Promise.reject(error)));
    });
    if (!news) continue;
    await drawn;
    status = news;
    heardAt = performance.now();
    known.serial = news.serial;
    if (news.id !== null) {
      known.frame = news.id;
      fault = news.fault ?? "";
    }
    if (news.frame && news.frame.run !== past.shown?.run) space.dropRendering();
    if (news.frame) past.add(news.frame);
    const { source, phase, detail, isPaused } = news.state;
    document.title = `${source} – Slabwire`;
    write("#source", source);
    write("#skipped", String(news.skipped));
    write("#rate", format.rate(news.rate));
    const ending = `The simulation has ended.${past.shown ? " This is its last frame." : ""} The page waits for its next run.`;
    showPhase(phase, phase === "ended" ? ending : detail || fault, isPaused);
    showAge();
    // The next frame travels while this one is drawn. A tab in the background has no animation frames.
    drawn = new Promise((resolve) => [requestAnimationFrame(resolve), setTimeout(resolve, RETRY_MS)]).then(draw);
  }
}

variable.onchange = () => {
  choices.look.range = null;
  changeView({ ...address.defaultView(variable.value), at: choices.view.at, probe: choices.view.probe });
};
component.onchange = () => changeView({ component: component.selectedIndex ? component.selectedIndex - 1 : null });
solid.onchange = () => {
  choices.solid = solid.checked;
  changeView({});
};
colours.onchange = () => changeLook({ colours: colours.value });
log.onchange = () => changeLook({ log: log.checked });
low.oninput =
  high.oninput =
  lock.onchange =
    (/** @type {Event} */ event) => {
      const isLocked = event.target !== lock || lock.checked;
      const isValid = low.valueAsNumber < high.valueAsNumber;
      high.setCustomValidity(isLocked && !isValid ? "The highest value must be above the lowest." : "");
      if (!isLocked || isValid) changeLook({ range: isLocked ? [low.valueAsNumber, high.valueAsNumber] : null });
    };
scrub.oninput = find("#latest", HTMLButtonElement).onclick = (/** @type {Event} */ event) => {
  past.held = event.target === scrub ? past.frames.slice(0, -1)[scrub.valueAsNumber] : undefined;
  changeLook({});
};
find("#save", HTMLButtonElement).onclick = () =>
  past.shown && saveSnapshot(past.shown, [low.valueAsNumber, high.valueAsNumber]);
addEventListener("hashchange", () => {
  Object.assign(choices, address.load(palette.look));
  changeView({});
});
addEventListener("resize", draw);
setInterval(showAge, 250);
void follow();
