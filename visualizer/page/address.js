/** Keeps the view after the # of the page's address, so that it can be reloaded, shared and given to `--view`. */

/** @import { DisplayOptions } from "./api.js" */
/** @import { ChosenView } from "./feed.js" */
/**
 * @typedef {object} Choices
 * @property {ChosenView} view
 * @property {DisplayOptions} look
 * @property {boolean} solid Whether the 3-D view is shown.
 * @property {string[] | null} charts The scalars to chart, once the user has picked any.
 * @property {{run: string, step: number} | null} frame The frame that was held.
 */

/** The address is saved only after this pause, since browsers limit how often it may change. */
const PAUSE_MS = 400;

/** @type {(value: unknown) => boolean} */
const isIndex = (value) => Number.isSafeInteger(value) && Number(value) >= 0;
/** @typedef {(value: unknown) => boolean} Check */
/** @type {(check: Check) => Check} */
const orNull = (check) => (value) => value === null || check(value);
/** @type {(check: Check, least: number, most?: number) => Check} */
const listOf =
  (check, least, most = least) =>
  (value) =>
    Array.isArray(value) && value.length >= least && value.length <= most && value.every(check);
/** @type {Check} */
const isText = (value) => typeof value === "string";
/** @type {Check} */
const isSwitch = (value) => typeof value === "boolean";
/** @type {Check} */
const isRange = (value) => listOf(Number.isFinite, 2)(value) && Array.isArray(value) && value[0] < value[1];

/** @type {Record<string, Record<string, Check>>} */
const CHECKS = {
  view: {
    variable: orNull(isText),
    component: orNull(isIndex),
    outer: listOf(isIndex, 0, 32),
    at: listOf(orNull(isIndex), 3),
    zoom: listOf(orNull(listOf(listOf(isIndex, 2), 2)), 3),
    probe: orNull(listOf(isIndex, 1, 3)),
    edges: isSwitch,
    peaks: isSwitch,
    arrows: orNull(isText),
    sizes: orNull(isText),
  },
  look: {
    colours: isText,
    range: orNull(isRange),
    log: isSwitch,
    stretch: isSwitch,
    azimuth: Number.isFinite,
    elevation: Number.isFinite,
    zoom: (value) => Number.isFinite(value) && Number(value) > 0,
    surface: orNull(Number.isFinite),
    isovalue: orNull(Number.isFinite),
    opacity: listOf(listOf(Number.isFinite, 2), 2, 32),
  },
};

/** @param {string | null} variable @returns {ChosenView} */
export function defaultView(variable) {
  return {
    variable,
    component: null,
    outer: [],
    at: [null, null, null],
    zoom: [null, null, null],
    probe: null,
    edges: false,
    peaks: false,
    arrows: null,
    sizes: null,
  };
}

/** Reads the address. Whatever is missing or invalid keeps its default. @param {DisplayOptions} look @returns {Choices} */
export function load(look) {
  let saved;
  try {
    saved = JSON.parse(new URLSearchParams(location.hash.slice(1)).get("view") ?? "{}");
  } catch {
    saved = {};
  }
  /** @param {string} part */
  const validFields = (part) =>
    Object.fromEntries(
      Object.entries(CHECKS[part]).flatMap(([key, check]) =>
        check(saved?.[part]?.[key]) ? [[key, saved[part][key]]] : [],
      ),
    );
  return {
    view: { ...defaultView(null), ...validFields("view") },
    look: { ...structuredClone(look), ...validFields("look") },
    solid: saved?.solid !== false,
    charts: listOf(isText, 0, 256)(saved?.charts) ? saved.charts : null,
    frame: isText(saved?.frame?.run) && isIndex(saved.frame.step) ? saved.frame : null,
  };
}

/** @type {number | undefined} */
let timer;

/** @param {Choices} choices */
export function save(choices) {
  clearTimeout(timer);
  timer = setTimeout(
    () => history.replaceState(null, "", `#${new URLSearchParams({ view: JSON.stringify(choices) })}`),
    PAUSE_MS,
  );
}
