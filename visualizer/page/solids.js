/** Draws points, or the surface of a mesh, with their edges and arrows. */

import { clamp } from "./dom.js";

/** @import { Part } from "./api.js" */
/** @import { Scale } from "./scale.js" */

/** The level of what has no value. */
const NO_VALUE = -1;

/** Red, green and blue, from 0 to 1. Edges are dark on a surface, and light by themselves. */
const COLOURS = { edge: [0.07, 0.08, 0.11], beam: [0.6, 0.65, 0.71], arrow: [0.9, 0.91, 0.94] };

/** The shaders' inputs, in the order of their locations. */
export const INPUTS = ["place", "level", "size"];

/** The diameter of the largest particle, as a part of the stage. `picture/space.rs` has the same rule. @param {Part} part */
function diameterOf({ values, shapes }) {
  return Math.min(0.04, (shapes.sizes.length ? 0.45 : 0.3) / Math.cbrt(values.length / 4));
}

export class Solids {
  #buffers;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
    const [places, levels, sizes, lines, arrows] = Array.from({ length: 5 }, () => gl.createBuffer());
    this.#buffers = { places, levels, sizes, lines, arrows };
  }

  /** `ends` are those of the box, along z, y and x. @param {Part} part @param {Scale} scale @param {number[][]} ends */
  load({ role, values, shapes }, scale, ends) {
    const { gl } = this;
    const isPoints = role.kind === "points";
    const levels = new Float32Array(isPoints ? values.length / 4 : values.length);
    const places = isPoints ? new Float32Array(3 * levels.length) : shapes.corners;
    for (let at = 0; at < levels.length; at++) {
      const first = at - (at % 3);
      // A triangle with a corner that has no value has none anywhere.
      const hasValue = Number.isFinite(
        isPoints ? values[4 * at] : values[first] / 3 + values[first + 1] / 3 + values[first + 2] / 3,
      );
      levels[at] = hasValue ? scale.level(values[isPoints ? 4 * at : at]) : NO_VALUE;
      for (let axis = 0; isPoints && axis < 3; axis++) {
        const [low, high] = ends[axis];
        places[3 * at + axis] = high > low ? (values[4 * at + 1 + axis] - low) / (high - low) : 0.5;
      }
    }
    const lists = { ...shapes, places, levels };
    for (const [name, buffer] of Object.entries(this.#buffers)) {
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.bufferData(gl.ARRAY_BUFFER, Reflect.get(lists, name), gl.DYNAMIC_DRAW);
    }
  }

  /**
   * Draws the part that was loaded. `use` switches to a program, and returns where it has its uniforms.
   * @param {Part} part @param {number} stage The stage's shorter side in pixels, times the zoom.
   * @param {(name: "points" | "surface" | "lines") => (uniform: string) => WebGLUniformLocation | null} use
   */
  draw(part, stage, use) {
    const { gl } = this;
    const { role, values, shapes } = part;
    const { places, levels, sizes, lines, arrows } = this.#buffers;
    gl.enable(gl.DEPTH_TEST);
    if (role.kind === "points") {
      gl.uniform1f(use("points")("diameter"), clamp(diameterOf(part) * stage, 1.5, 200));
      this.#feed(shapes.sizes.length ? [places, levels, sizes] : [places, levels]);
      gl.drawArrays(gl.POINTS, 0, values.length / 4);
    } else {
      use("surface");
      this.#feed([places, levels]);
      gl.drawArrays(gl.TRIANGLES, 0, values.length);
    }
    const colour = use("lines")("colour");
    this.#feed([lines]);
    gl.uniform3fv(colour, shapes.corners.length ? COLOURS.edge : COLOURS.beam);
    gl.drawArrays(gl.LINES, 0, shapes.lines.length / 3);
    this.#feed([arrows]);
    gl.uniform3fv(colour, COLOURS.arrow);
    gl.drawArrays(gl.LINES, 0, shapes.arrows.length / 3);
    this.#feed([]);
  }

  /** Makes these buffers the first inputs. The others are 1 throughout. @param {WebGLBuffer[]} buffers */
  #feed(buffers) {
    const { gl } = this;
    for (const location of INPUTS.keys()) {
      if (location < buffers.length) {
        gl.bindBuffer(gl.ARRAY_BUFFER, buffers[location]);
        gl.vertexAttribPointer(location, location ? 1 : 3, gl.FLOAT, false, 0, 0);
        gl.enableVertexAttribArray(location);
      } else {
        gl.disableVertexAttribArray(location);
        gl.vertexAttrib1f(location, 1);
      }
    }
  }
}
