/** Draws the 3-D view with WebGL2: a volume here, and points and surfaces through `Solids`. */

import { clamp } from "./dom.js";
import { Pace } from "./pace.js";
import { opacityAt } from "./scale.js";
import { LINES, POINTS, SURFACE, VOLUME } from "./shaders.js";
import { INPUTS, Solids } from "./solids.js";

/** @import { DisplayOptions, Part } from "./api.js" */
/** @import { Scale } from "./scale.js" */
/** @import { Shown } from "./shown.js" */
/** @typedef {ReturnType<boxOf>} Box */

/** The length of the table that maps places along a stretched axis to its cells. */
const RULER = 512;

/**
 * Returns the unit vectors that point toward the viewer, to the right, and up. The projection is parallel.
 * Along an axis that is mirrored, the indices run the other way.
 * @param {DisplayOptions} look @param {boolean[]} isMirrored
 */
export function basis({ azimuth, elevation }, isMirrored) {
  const sin = Math.sin(azimuth);
  const cos = Math.cos(azimuth);
  const rise = Math.sin(elevation);
  const flat = Math.cos(elevation);
  return [
    [rise, flat * sin, flat * cos],
    [0, cos, -sin],
    [flat, -rise * sin, -rise * cos],
  ].map((vector) => vector.map((part, axis) => (isMirrored[axis] ? -part : part)));
}

/**
 * Returns the axes, where each begins and ends, and the box's sides for a diagonal of 2.
 * @param {Shown} shown @param {Part} part
 */
export function boxOf(shown, { role, positions }) {
  const { frame } = shown;
  const rulers =
    role.kind === "volume"
      ? frame.rulers
      : ["z", "y", "x"].map((name) => ({ name, units: frame.boxUnits, isDownward: false }));
  const ends = [0, 1, 2].map((axis) =>
    role.kind === "volume"
      ? [positions[axis][0], positions[axis][positions[axis].length - 1]]
      : (frame.bounds?.[axis] ?? [0, 0]),
  );
  const spans = ends.map(([from, to]) => Math.abs(to - from));
  const isStretched = shown.stretches(rulers);
  const sides = spans.map((span) => (isStretched && span ? 1 : Math.max(0.02, span / Math.max(...spans) || 0)));
  return {
    rulers,
    ends,
    lengths: sides.map((side) => (2 * side) / Math.hypot(...sides)),
    isMirrored: ends.map(([from, to], axis) => to < from !== rulers[axis].isDownward),
  };
}

export class Scene {
  /** @type {[Part, string] | undefined} The part that the GPU holds, and the scale with which it was loaded. */
  #loaded;
  #solids;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.gl = gl;
    this.pace = new Pace(gl);
    this.#solids = new Solids(gl);
    const [volume, points, surface, lines] = [VOLUME, POINTS, SURFACE, LINES].map((sources) => {
      const program = gl.createProgram();
      for (const [place, source] of sources.entries()) {
        const shader = /** @type {WebGLShader} */ (gl.createShader(place ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER));
        gl.shaderSource(shader, source);
        gl.compileShader(shader);
        gl.attachShader(program, shader);
      }
      INPUTS.forEach((name, location) => gl.bindAttribLocation(program, location, name));
      gl.linkProgram(program);
      if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(String(gl.getProgramInfoLog(program)));
      return program;
    });
    this.programs = { volume, points, surface, lines };
    for (const [unit, target] of [gl.TEXTURE_2D, gl.TEXTURE_2D, gl.TEXTURE_3D].entries()) {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(target, gl.createTexture());
      gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
      for (const wrap of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T, gl.TEXTURE_WRAP_R])
        gl.texParameteri(target, wrap, gl.CLAMP_TO_EDGE);
    }
  }

  /**
   * Draws a part at this size in CSS pixels. Returns whether the picture is as sharp as it can be.
   * @param {Shown} shown @param {Part} part @param {Box} box @param {number[]} size @param {boolean} isSharp
   */
  draw({ scale, look, isovalue }, part, box, [width, height], isSharp) {
    const { lengths } = box;
    const { gl, pace } = this;
    const isVolume = part.role.kind === "volume";
    const [density, best] = [isSharp || !isVolume, true].map((sharp) =>
      Math.min(devicePixelRatio, Math.sqrt(pace.pixels(sharp) / width / height)),
    );
    const pixels = [width, height].map((side) => Math.round(side * density));
    if (gl.canvas.width !== pixels[0] || gl.canvas.height !== pixels[1]) [gl.canvas.width, gl.canvas.height] = pixels;
    const levels = [scale.low, scale.high, scale.isLog, lengths].join();
    if (this.#loaded?.[0] !== part || this.#loaded[1] !== levels) {
      this.#loaded = [part, levels];
      if (isVolume) this.#loadVolume(part, scale);
      else this.#solids.load(part, scale, box.ends);
    }
    const transfer = scale.colours.flatMap((colour, level) => [...colour, 255 * opacityAt(look.opacity, level / 255)]);
    gl.activeTexture(gl.TEXTURE0);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, 256, 1, 0, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8ClampedArray(transfer));

    const [toward, right, up] = basis(look, box.isMirrored);
    const haze = scale.noValue.map((channel) => channel / 255);
    const reach = [width, height].map((side) => side / Math.min(width, height) / look.zoom);
    /** @param {keyof Scene["programs"]} program */
    const use = (program) => {
      /** @param {string} name */
      const at = (name) => gl.getUniformLocation(this.programs[program], name);
      gl.useProgram(this.programs[program]);
      for (const [name, vector] of Object.entries({ toward, right, up, lengths, haze }))
        gl.uniform3fv(at(name), vector);
      gl.uniform2fv(at("reach"), reach);
      return at;
    };
    gl.viewport(0, 0, pixels[0], pixels[1]);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    if (isVolume) {
      const at = use("volume");
      ["transfer", "rulers", "cells"].forEach((name, unit) => gl.uniform1i(at(name), unit));
      gl.uniform3fv(at("counts"), part.count);
      gl.uniform1f(
        at("samples"),
        Math.round(clamp(Math.max(...lengths.map((length, axis) => (3 * part.count[axis]) / length)), 128, 512)),
      );
      // No cell reaches the level 2, so an isovalue off the scale draws nothing.
      gl.uniform1f(at("surface"), isovalue === null ? -1 : scale.hasInside(isovalue) ? scale.level(isovalue) : 2);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    } else {
      this.#solids.draw(part, Math.min(...pixels) * look.zoom, use);
    }
    pace.begin(pixels[0] * pixels[1]);
    return density === best;
  }

  /** @param {Part} part @param {Scale} scale */
  #loadVolume({ values, count, positions }, scale) {
    const { gl } = this;
    const cells = new Float32Array(2 * values.length);
    const rulers = new Float32Array(4 * RULER);
    for (let cell = 0; cell < values.length; cell++) {
      const level = scale.level(values[cell]);
      if (Number.isNaN(level)) cells[2 * cell + 1] = 1;
      else cells[2 * cell] = level;
    }
    for (const [axis, own] of positions.entries()) {
      const fractions = own.map((at) => (at - own[0]) / (own[own.length - 1] - own[0]));
      for (let entry = 0, cell = 0; entry < RULER && own.length > 1; entry++) {
        const place = entry / (RULER - 1);
        while (cell < own.length - 2 && fractions[cell + 1] < place) cell++;
        rulers[4 * entry + axis] =
          (cell + (place - fractions[cell]) / (fractions[cell + 1] - fractions[cell])) / (own.length - 1);
      }
    }
    gl.activeTexture(gl.TEXTURE1);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA16F, RULER, 1, 0, gl.RGBA, gl.FLOAT, rulers);
    gl.activeTexture(gl.TEXTURE2);
    gl.texImage3D(gl.TEXTURE_3D, 0, gl.RG16F, count[2], count[1], count[0], 0, gl.RG, gl.FLOAT, cells);
  }
}
