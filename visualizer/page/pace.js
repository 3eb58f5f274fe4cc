/** Fits the 3-D view's resolution to the GPU, so that a slow one, or none, leaves the page quick. */

import { clamp } from "./dom.js";

/** The pixels that rays are cast through. A larger canvas is scaled up. */
const PIXELS = { least: 1 << 14, first: 1 << 16, most: 1 << 20 };

/** A picture's time is measured in animation frames, so this is a few of those. */
const AIM_MS = 60;

export class Pace {
  /** @type {{fence: WebGLSync | null, at: number, pixels: number} | undefined} The picture that is under way. */
  #drawing;
  #pixels = PIXELS.first;
  #msEach = 0;
  #restUntil = 0;
  #finishedAt = 0;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
  }

  /** After a slow picture it rests for as long again. */
  get isBusy() {
    const { gl } = this;
    const drawing = this.#drawing;
    const now = performance.now();
    if (drawing) {
      if (drawing.fence && gl.getSyncParameter(drawing.fence, gl.SYNC_STATUS) === gl.UNSIGNALED) return true;
      gl.deleteSync(drawing.fence);
      const took = now - drawing.at;
      this.#pixels = clamp(drawing.pixels * Math.min(2, AIM_MS / took), PIXELS.least, PIXELS.most);
      this.#drawing = undefined;
      this.#msEach = took / drawing.pixels;
      this.#finishedAt = now;
      this.#restUntil = now + clamp(took - AIM_MS, 0, 500);
    }
    return now < this.#restUntil;
  }

  /** Whether nothing has changed for longer than a sharp picture would take. @param {number} full In pixels. */
  isAtRest(full) {
    return performance.now() - this.#finishedAt > 300 + this.#msEach * Math.min(full, PIXELS.most);
  }

  /** @param {boolean} isSharp */
  pixels(isSharp) {
    return isSharp ? PIXELS.most : this.#pixels;
  }

  /** @param {number} pixels */
  begin(pixels) {
    this.#drawing = { fence: this.gl.fenceSync(this.gl.SYNC_GPU_COMMANDS_COMPLETE, 0), at: performance.now(), pixels };
    this.gl.flush();
  }
}
