/** The 3-D view lets the user orbit, draws the box with its axes, and fetches the picture at full quality. */

import { LINE, SOFT, clamp, clearCanvas, find, stroke, write } from "./dom.js";
import { ask } from "./feed.js";
import * as format from "./format.js";
import { Scene, basis, boxOf } from "./scene.js";
import { drawTransfer, editTransfer } from "./transfer.js";

/** @import { Choices } from "./address.js" */
/** @import { Frame, DisplayOptions, Part } from "./api.js" */
/** @import { Scale } from "./scale.js" */

/** The view turns by this many radians for each pixel of a drag. */
const TURN = 0.01;

/** What each key does, as a drag in pixels and a zoom. @type {Record<string, number[]>} */
const KEYS = {
  ArrowLeft: [-15, 0, 1],
  ArrowRight: [15, 0, 1],
  ArrowUp: [0, -15, 1],
  ArrowDown: [0, 15, 1],
  "+": [0, 0, 1.2],
  "-": [0, 0, 1 / 1.2],
};

const card = find("#space", HTMLElement);
const canvas = find("#scene", HTMLCanvasElement);
const rendered = find("#rendered", HTMLImageElement);
const button = find("#render", HTMLButtonElement);
const mode = find("#mode", HTMLSelectElement);
const level = find("#level input", HTMLInputElement);

export class Space {
  /** @type {Scene | undefined} */
  #scene;
  /** @type {{frame: Frame, part: Part, scale: Scale} | undefined} */
  #shown;
  /** @type {"stale" | "rough" | "sharp"} */
  #picture = "sharp";
  #isWatching = false;
  /** What the caption says in place of the sampling. */
  #note = "";

  /** @param {Choices} choices @param {() => void} onChange */
  constructor(choices, onChange) {
    this.choices = choices;
    const changed = () => {
      this.dropRendering();
      onChange();
    };
    /** @param {number[]} move */
    const orbit = ([x, y, factor]) => {
      const { look } = choices;
      look.azimuth = Number(((look.azimuth - TURN * x) % (2 * Math.PI)).toFixed(3));
      look.elevation = Number(clamp(look.elevation + TURN * y, -Math.PI / 2, Math.PI / 2).toFixed(3));
      look.zoom = Number(clamp(look.zoom * factor, 0.3, 30).toPrecision(4));
      changed();
    };
    let last = [0, 0];
    canvas.onpointerdown = (event) => {
      last = [event.clientX, event.clientY];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = ({ pointerId, clientX, clientY }) => {
      if (canvas.hasPointerCapture(pointerId)) orbit([clientX - last[0], clientY - last[1], 1]);
      last = [clientX, clientY];
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      orbit([0, 0, 1.15 ** -Math.sign(event.deltaY)]);
    };
    canvas.onkeydown = (event) => {
      if (!Object.hasOwn(KEYS, event.key)) return;
      event.preventDefault();
      orbit(KEYS[event.key]);
    };
    mode.onchange = level.oninput = () => {
      choices.look.surface = mode.value === "surface" ? level.valueAsNumber : null;
      changed();
    };
    button.onclick = () => (rendered.hidden ? this.#render() : changed());
    editTransfer(() => choices.look, changed);
    const start = () => {
      const gl = canvas.getContext("webgl2", { antialias: false, preserveDrawingBuffer: true });
      this.#scene = gl ? new Scene(gl) : undefined;
      onChange();
    };
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", start);
    queueMicrotask(start);
  }

  /** @param {Frame} frame @param {Scale} scale @param {boolean} isLive */
  show(frame, scale, isLive) {
    const part = frame.parts.find(({ role }) => role.kind === "volume" || role.kind === "points");
    this.#shown = part && { frame, part, scale };
    card.hidden = !part;
    if (!part) return;
    const { look } = this.choices;
    const isVolume = part.role.kind === "volume";
    mode.hidden = button.hidden = !isVolume;
    button.disabled = this.#note === "Rendering…" || (!isLive && rendered.hidden);
    mode.value = look.surface === null ? "volume" : "surface";
    find("#transfer", HTMLElement).hidden = !isVolume || look.surface !== null;
    find("#level", HTMLElement).hidden = !isVolume || look.surface === null;
    if (look.surface === null) drawTransfer(look, scale);
    else level.value = String(look.surface);
    write("#level output", format.number(scale.value(level.valueAsNumber), 4));
    this.#caption();
    this.#redraw();
  }

  dropRendering() {
    URL.revokeObjectURL(rendered.src);
    rendered.hidden = true;
    this.#note = "";
  }

  #caption() {
    if (!this.#shown) return;
    const { frame, part } = this.#shown;
    const cells = part.strides.some((stride) => stride > 1)
      ? `${part.count.join(" × ")} of ${frame.shape.join(" × ")}`
      : "every cell";
    const sampling = part.role.kind === "volume" ? cells : `${part.values.length / 4} of ${frame.shape[0]} points`;
    write("#sampling", this.#note || (this.#scene ? sampling : "This browser has no WebGL2."));
    find("#sampling", HTMLElement).title = this.#note;
    button.textContent = rendered.hidden ? "Full quality" : "Back to live";
  }

  #redraw() {
    this.#picture = "stale";
    if (!this.#isWatching) this.#watch();
  }

  /** Draws when the GPU is free, and once more when nothing changes any longer. */
  #watch() {
    const pace = this.#scene?.pace;
    const isBusy = pace?.isBusy ?? false;
    const full = canvas.clientWidth * canvas.clientHeight * devicePixelRatio ** 2;
    const isDue = this.#picture === "stale" || (this.#picture === "rough" && Boolean(pace?.isAtRest(full)));
    if (!isBusy && isDue) this.#draw(this.#picture === "rough");
    this.#isWatching = isBusy || isDue || this.#picture !== "sharp";
    if (this.#isWatching) requestAnimationFrame(() => this.#watch());
  }

  /** @param {boolean} isSharp */
  #draw(isSharp) {
    this.#picture = "sharp";
    if (!this.#shown || !canvas.clientHeight) return;
    const { frame, part, scale } = this.#shown;
    const { look } = this.choices;
    const box = boxOf(part);
    drawBox(
      box,
      look,
      part.role.kind === "volume" ? frame.rulers : ["z", "y", "x"].map((name) => ({ name, units: frame.units })),
    );
    const size = [canvas.clientWidth, canvas.clientHeight];
    if (rendered.hidden && this.#scene?.draw(part, scale, look, box.lengths, size, isSharp) === false)
      this.#picture = "rough";
    canvas.style.opacity = rendered.hidden ? "" : "0";
  }

  async #render() {
    if (!this.#shown) return;
    const { frame, scale } = this.#shown;
    const { view, look } = this.choices;
    const side = Math.round(Math.min(canvas.clientWidth, canvas.clientHeight) * devicePixelRatio);
    this.#note = "Rendering…";
    button.disabled = true;
    this.#caption();
    try {
      const picture = await ask({
        render: { view: { ...view, cells: 0 }, look: { ...look, range: [scale.low, scale.high] }, side },
      });
      // The user may have moved on meanwhile.
      if (!this.#note) return;
      rendered.src = URL.createObjectURL(picture);
      rendered.hidden = false;
      this.#note = `every cell, at about step ${frame.step}`;
    } catch (error) {
      this.#note = String(error instanceof Error ? error.message : error);
    }
    button.disabled = false;
    this.#caption();
    this.#redraw();
  }
}

/** @param {ReturnType<boxOf>} box @param {DisplayOptions} look @param {import("./api.js").Ruler[]} rulers */
function drawBox({ ends, lengths }, look, rulers) {
  const { pen, width, height } = clearCanvas(find("#box", HTMLCanvasElement));
  const [, right, up] = basis(look);
  const size = (Math.min(width, height) / 2) * look.zoom;
  /** @param {number} vertex */
  const place = (vertex) =>
    [right, up].map((way, side) =>
      lengths.reduce(
        (sum, length, axis) => sum + (((vertex >> axis) & 1) - 0.5) * length * way[axis] * size * (side ? -1 : 1),
        0,
      ),
    );
  pen.translate(width / 2, height / 2);
  pen.fillStyle = SOFT;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (const axis of [0, 1, 2]) {
    const edges = [0, 1, 2, 3, 4, 5, 6, 7]
      .filter((vertex) => !((vertex >> axis) & 1))
      .map((vertex) => [place(vertex), place(vertex | (1 << axis))]);
    for (const edge of edges) stroke(pen, LINE, edge);
    // The label goes outside the edge that is leftmost, or lowest.
    const outward = (/** @type {number[][]} */ [a, b]) => (axis ? a[1] + b[1] : -a[0] - b[0]);
    const [from, to] = edges.reduce((best, edge) => (outward(edge) > outward(best) ? edge : best));
    if (Math.hypot(to[0] - from[0], to[1] - from[1]) < 60) continue;
    const [low, high] = ends[axis].map((end) => format.number(end, 4));
    const angle = axis ? Math.atan((to[1] - from[1]) / (to[0] - from[0])) : -Math.PI / 2;
    const isForward = (to[0] - from[0]) * Math.cos(angle) + (to[1] - from[1]) * Math.sin(angle) > 0;
    pen.save();
    pen.translate((from[0] + to[0]) / 2, (from[1] + to[1]) / 2);
    pen.rotate(angle);
    pen.fillText(
      `${isForward ? low : high}  –  ${format.ruler(rulers[axis])}  –  ${isForward ? high : low}`,
      0,
      axis ? 11 : -11,
    );
    pen.restore();
  }
}
