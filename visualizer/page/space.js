/** The 3-D view lets the user orbit, draws the box with its axes, and fetches the picture at full quality. */

import { LINE, SOFT, clamp, clearCanvas, find, stroke, update, watchSize, write } from "./dom.js";
import * as format from "./format.js";
import { NumberBox } from "./number-box.js";
import { Scene, basis, boxOf } from "./scene.js";
import { partsOf } from "./shown.js";
import { drawTransfer, editTransfer } from "./transfer.js";

/** @import { Frame, DisplayOptions } from "./api.js" */
/** @import { Box } from "./scene.js" */
/** @import { Shown } from "./shown.js" */
/**
 * @typedef {object} Handlers
 * @property {() => DisplayOptions} look
 * @property {(change: Partial<DisplayOptions>) => void} changeLook
 * @property {(size: number[], keep: (frame: Frame, picture: Blob) => Promise<void>) => Promise<void>} render
 * @property {() => void} release Goes back to the newest frame.
 * @property {() => void} redraw
 */

/** The most pixels along a side of a picture at full quality. */
const MAX_SIDE = 4096;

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
const level = find("#level [type=range]", HTMLInputElement);

export class Space {
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Shown | undefined} */
  #shown;
  /** @type {"stale" | "rough" | "sharp"} */
  #picture = "sharp";
  #isWatching = false;
  /** @type {Frame | undefined} The frame whose picture at full quality is at hand. */
  #still;
  #isRendering = false;
  /** Why the last thing that the user asked for was not done. */
  #refusal = "";
  #size = watchSize(canvas, () => this.#redraw());

  /** @param {Handlers} on */
  constructor(on) {
    this.on = on;
    /** @param {number[]} move */
    const orbit = ([x, y, factor]) => {
      const { azimuth, elevation, zoom } = on.look();
      on.changeLook({
        azimuth: Number(((azimuth - TURN * x) % (2 * Math.PI)).toFixed(3)),
        elevation: Number(clamp(elevation + TURN * y, -Math.PI / 2, Math.PI / 2).toFixed(3)),
        zoom: Number(clamp(zoom * factor, 0.3, 30).toPrecision(4)),
      });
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
    /** @param {number | null} isovalue */
    const setIsovalue = (isovalue) => on.changeLook({ isovalue, surface: null });
    mode.onchange = () => setIsovalue(mode.value === "surface" ? this.#roundValueAt(0.5) : null);
    level.oninput = () => setIsovalue(this.#roundValueAt(level.valueAsNumber));
    this.isovalue = new NumberBox(find("#isovalue", HTMLInputElement), setIsovalue, (why) => this.#refuse(why));
    button.onclick = () => (rendered.hidden ? this.#render() : on.release());
    editTransfer(on.look, () => on.changeLook({}));
    const start = () => {
      const gl = canvas.getContext("webgl2", { antialias: false, preserveDrawingBuffer: true });
      this.#scene = gl ? new Scene(gl) : undefined;
      on.redraw();
    };
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", start);
    queueMicrotask(start);
  }

  /** If it `isUrgent`, the picture is drawn sharp at once. @param {Shown | undefined} shown @param {boolean} isUrgent */
  show(shown, isUrgent) {
    const [part] = shown ? partsOf(shown.frame, "volume", "points", "surface") : [];
    const isOther =
      shown?.frame.variable !== this.#shown?.frame.variable || shown?.frame.run !== this.#shown?.frame.run;
    this.#shown = part && shown;
    update(card, { hidden: !part });
    if (!shown || !part) return;
    const { frame, look, scale, isovalue } = shown;
    const isVolume = part.role.kind === "volume";
    if (frame !== this.#still && !this.#isRendering) this.#still = undefined;
    update(rendered, { hidden: frame !== this.#still });
    update(mode, { hidden: !isVolume, value: isovalue === null ? "volume" : "surface" });
    update(button, {
      hidden: !isVolume,
      disabled: this.#isRendering || (!shown.canBeRecut && rendered.hidden),
      textContent: this.#isRendering ? "Rendering…" : rendered.hidden ? "Full quality" : "Back to live",
    });
    update(find("#transfer", HTMLElement), { hidden: !isVolume || isovalue !== null });
    update(find("#level", HTMLElement), { hidden: !isVolume || isovalue === null });
    let refusal = this.#scene || !rendered.hidden ? this.#refusal : "This browser has no WebGL2.";
    if (isovalue === null) {
      if (isVolume) drawTransfer(look, scale);
    } else {
      this.isovalue.show(look.isovalue === null ? format.reading(isovalue, scale.axis.ends) : String(isovalue));
      update(level, { value: String(scale.level(isovalue)) });
      if (isVolume && !scale.hasInside(isovalue))
        refusal ||= `There is no isosurface, since ${isovalue} is off the colour bar.`;
    }
    write("#space .note", refusal);
    if (isUrgent || isOther) this.#draw(isUrgent);
    if (!isUrgent) this.#redraw();
  }

  /** Forgets the picture at full quality, and returns whether it was shown. */
  dropStill() {
    this.#still = undefined;
    this.#refusal = "";
    return !rendered.hidden;
  }

  /** @param {string} why */
  #refuse(why) {
    this.#refusal = why;
    this.on.redraw();
  }

  /** Returns the value at a level, with no more digits than the slider can tell apart. @param {number} at */
  #roundValueAt(at) {
    const scale = this.#shown?.scale;
    return scale ? Number(format.number(scale.value(at), scale.value(at + 0.01) - scale.value(at), 2)) : null;
  }

  #redraw() {
    this.#picture = "stale";
    if (!this.#isWatching) this.#watch();
  }

  /** Draws when the GPU is free, and once more when nothing changes any longer. */
  #watch() {
    const pace = this.#scene?.pace;
    const isBusy = pace?.isBusy ?? false;
    const full = this.#size.width * this.#size.height * devicePixelRatio ** 2;
    const isDue = this.#picture === "stale" || (this.#picture === "rough" && Boolean(pace?.isAtRest(full)));
    if (!isBusy && isDue) this.#draw(this.#picture === "rough");
    this.#isWatching = isBusy || isDue || this.#picture !== "sharp";
    if (this.#isWatching) requestAnimationFrame(() => this.#watch());
  }

  /** @param {boolean} isSharp */
  #draw(isSharp) {
    this.#picture = "sharp";
    const shown = this.#shown;
    if (!shown || !canvas.clientHeight) return;
    const { frame } = shown;
    const [part] = partsOf(frame, "volume", "points", "surface");
    const box = boxOf(shown, part);
    drawBox(box, shown.look);
    const size = [canvas.clientWidth, canvas.clientHeight];
    if (rendered.hidden && this.#scene?.draw(shown, part, box, size, isSharp) === false) this.#picture = "rough";
    canvas.style.opacity = rendered.hidden ? "" : "0";
    const isThinned = rendered.hidden && part.strides.some((stride) => stride > 1);
    const count = [part.count.join(" × "), part.blocks].filter(Boolean).join(" ");
    const cells = isThinned ? `${count} of ${frame.shape.join(" × ")}` : "every cell";
    const points = `${part.values.length / 4} of ${frame.shape[0]} points`;
    const sampling = part.role.kind === "volume" ? cells : part.role.kind === "points" ? points : "outer surface";
    // A slow GPU may be some steps behind the slices.
    write("#sampling", [`${sampling} at step ${frame.step}`, format.arrows(part)].filter(Boolean).join(", "));
  }

  async #render() {
    const sides = [canvas.clientWidth, canvas.clientHeight];
    const density = Math.min(devicePixelRatio, MAX_SIDE / Math.max(...sides));
    this.#isRendering = true;
    this.#refuse("");
    try {
      const size = sides.map((side) => Math.round(side * density));
      await this.on.render(size, async (frame, picture) => {
        URL.revokeObjectURL(rendered.src);
        rendered.src = URL.createObjectURL(picture);
        // The box scales with the shorter side of the view, and so must the picture if the window changes.
        rendered.style.height = `${(100 * sides[1]) / Math.min(...sides)}cqmin`;
        await rendered.decode();
        this.#still = frame;
      });
    } catch (error) {
      this.#refusal = String(error instanceof Error ? error.message : error);
    }
    this.#isRendering = false;
    this.on.redraw();
  }
}

/** @param {Box} box @param {DisplayOptions} look */
function drawBox({ rulers, ends, lengths, isMirrored }, look) {
  const { pen, width, height } = clearCanvas(find("#box", HTMLCanvasElement));
  const [, right, up] = basis(look, isMirrored);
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
    const [low, high] = format.ends(ends[axis]);
    const angle = axis ? Math.atan((to[1] - from[1]) / (to[0] - from[0])) : -Math.PI / 2;
    const isForward = (to[0] - from[0]) * Math.cos(angle) + (to[1] - from[1]) * Math.sin(angle) > 0;
    pen.save();
    pen.translate((from[0] + to[0]) / 2, (from[1] + to[1]) / 2);
    pen.rotate(angle);
    pen.fillText(
      `${isForward ? low : high}  –  ${format.withUnits(rulers[axis])}  –  ${isForward ? high : low}`,
      0,
      axis ? 11 : -11,
    );
    pen.restore();
  }
}
