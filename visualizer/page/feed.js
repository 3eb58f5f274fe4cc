/** Sends the page's requests to the visualizer. */

/** @import { DisplayOptions, Palette, Poll, Request, RequestBody, StatusReply, StillReply, View } from "./api.js" */

/** @typedef {Omit<View, "cells" | "log">} ChosenView The size of the volume is not the user's choice, and the look has `log`. */

/** This is long enough for a large frame to come through a slow tunnel. */
const TIMEOUT_MS = 60_000;

/** The volume gets more cells if a frame arrives within the first time, and fewer if it takes more than the second. */
const TRANSFER_MS = [60, 300];

/** The lists of a part's shapes, in the order in which they travel. */
const SHAPES = ["lines", "arrows", "corners", "sizes", "cells"];

const token = new URLSearchParams(location.search).get("token") ?? "";

/** The id outlasts a reload, and so does a pause. It is stored only while the page is gone, so a copied tab gets its own. */
const browser = Number(sessionStorage.getItem("browser") ?? crypto.getRandomValues(new Uint32Array(1))[0]);
sessionStorage.removeItem("browser");

/** How many cells of the volume, or how many particles, to ask for. The visualizer sends fewer if its own link is slower. */
let cells = 2 ** 18;

/** @param {string} path @param {unknown} [body] @param {RequestInit} options */
async function send(path, body, options = {}) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${new URLSearchParams({ token })}`, {
    ...(body === undefined ? {} : post),
    ...options,
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @returns {Promise<Palette>} */
export async function fetchPalette() {
  return (await send("colours")).json();
}

/**
 * Waits for a state or a frame other than those that the page has. Until the answer begins, `changed` cancels it.
 * @param {Omit<View, "cells">} view @param {boolean} wantsVolume @param {Pick<Poll, "serial" | "frame">} known
 * @param {AbortSignal} changed
 * @returns {Promise<StatusReply>}
 */
export async function fetchStatus(view, wantsVolume, known, changed) {
  const waiting = new AbortController();
  changed.onabort = () => waiting.abort();
  const signal = AbortSignal.any([waiting.signal, AbortSignal.timeout(TIMEOUT_MS)]);
  /** @type {Poll} */
  const poll = { browser, view: { ...view, cells: wantsVolume ? cells : 0 }, ...known };
  const response = await send("status", poll, { signal });
  changed.onabort = null;
  const start = performance.now();
  const body = await response.arrayBuffer();
  const took = performance.now() - start;
  /** @type {StatusReply} */
  const status = unpack(body).reply;
  const whole = status.frame?.parts.find(({ role }) => role.kind === "volume" || role.kind === "points");
  const volume = whole?.count.reduce((product, count) => product * count);
  if (volume && took > TRANSFER_MS[1]) cells = Math.max(2 ** 12, volume >> 1);
  else if (volume && took < TRANSFER_MS[0] && 3 * volume > cells) cells = Math.min(2 ** 20, 2 * cells);
  return status;
}

/**
 * Returns the newest step's frame, and a picture of its volume from every cell.
 * @param {ChosenView} view @param {DisplayOptions} look @param {number[]} size
 */
export async function fetchStill(view, look, size) {
  const body = await (await ask({ still: { view: { ...view, cells, log: look.log }, look, size } })).arrayBuffer();
  /** @type {{reply: StillReply, end: number}} */
  const { reply, end } = unpack(body);
  return { frame: reply.frame, picture: new Blob([body.slice(end)], { type: "image/png" }) };
}

/** Reads a reply's JSON, and puts the values and the shapes that follow it into its frame. @param {ArrayBuffer} body */
function unpack(body) {
  let end = 4 + new DataView(body).getUint32(0, true);
  const reply = JSON.parse(new TextDecoder().decode(new Uint8Array(body, 4, end - 4)));
  for (const [place, part] of reply.frame?.parts.entries() ?? []) {
    part.values = new Float64Array(body, end, reply.lengths[place]);
    end += part.values.byteLength;
  }
  for (const { shapes } of reply.frame?.parts ?? []) {
    for (const name of SHAPES) {
      shapes[name] = new Float32Array(body, end, shapes[name]);
      end += shapes[name].byteLength;
    }
  }
  return { reply, end };
}

/** Steers the simulation, or asks for a picture. It fails with the reason for a refusal. @param {Request} request */
export async function ask(request) {
  /** @type {RequestBody} */
  const body = { browser, errand: request };
  return (await send("errand", body)).blob();
}

addEventListener("pagehide", () => {
  sessionStorage.setItem("browser", String(browser));
  // If this does not get through, the visualizer notices the silence.
  send("leave", browser, { keepalive: true }).catch(() => undefined);
});
