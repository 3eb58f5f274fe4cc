/** Sends the page's requests to the visualizer. */

/** @import { Palette, Poll, Request, RequestBody, StatusReply, View } from "./api.js" */

/** @typedef {Omit<View, "cells">} ChosenView The user chooses all of a view but the size of the volume. */

/** This is long enough for a large frame to come through a slow tunnel. */
const TIMEOUT_MS = 60_000;

/** The volume gets more cells if a frame arrives within the first time, and fewer if it takes more than the second. */
const TRANSFER_MS = [60, 300];

const token = new URLSearchParams(location.search).get("token") ?? "";
const browser = crypto.getRandomValues(new Uint32Array(1))[0];

/** How many cells of the volume to ask for. The visualizer sends fewer if its own link is slower. */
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
 * @param {ChosenView} view @param {boolean} wantsVolume @param {Pick<Poll, "serial" | "frame">} known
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
  let offset = 4 + new DataView(body).getUint32(0, true);
  /** @type {StatusReply} */
  const status = JSON.parse(new TextDecoder().decode(new Uint8Array(body, 4, offset - 4)));
  for (const [place, part] of status.frame?.parts.entries() ?? []) {
    part.values = new Float64Array(body, offset, status.lengths[place]);
    offset += part.values.byteLength;
    if (part.role.kind !== "volume") continue;
    if (took > TRANSFER_MS[1]) cells = Math.max(2 ** 12, part.values.length >> 1);
    else if (took < TRANSFER_MS[0] && 3 * part.values.length > cells) cells = Math.min(2 ** 20, 2 * cells);
  }
  return status;
}

/** Steers the simulation, or asks for a picture. It fails with the reason for a refusal. @param {Request} request */
export async function ask(request) {
  /** @type {RequestBody} */
  const body = { browser, errand: request };
  return (await send("errand", body)).blob();
}

// If this does not get through, the visualizer notices the silence.
addEventListener("pagehide", () => send("leave", browser, { keepalive: true }).catch(() => undefined));
