/** Fits the 3-D view's resolution to the GPU, so that the page stays responsive with a slow GPU or none. */

import { clamp } from "./dom.js";

/** How many pixels rays are cast through. The picture is scaled up to fill a larger canvas. */
const PIXELS = { least: 1 << 14, first: 1 << 16, most: 1 << 20 };

/** The time to aim for in drawing a picture. It spans a few animation frames, since it is measured in those. */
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

  /** Whether the GPU is still drawing, or is being given a rest after a slow picture. */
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

  /** Returns whether nothing has changed for longer than drawing `full` pixels would take. @param {number} full */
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
