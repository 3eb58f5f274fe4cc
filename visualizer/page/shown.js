/** All that the page draws and saves comes from one `Shown`: a frame, and the way in which the user wants to see it. */

import * as format from "./format.js";
import { OUTSIDE, Scale } from "./scale.js";

/** @import { Choices } from "./address.js" */
/** @import { Frame, Palette, Part, Ruler } from "./api.js" */

export class Shown {
  /**
   * A frame `canBeRecut` if the visualizer still has its step, so that other slices of it can be fetched.
   * @param {Frame} frame @param {Choices} choices @param {Palette} palette @param {boolean} canBeRecut
   */
  constructor(frame, { look, view }, palette, canBeRecut) {
    this.frame = frame;
    this.look = structuredClone(look);
    this.scale = new Scale(look, frame.range, palette, frame.kind);
    this.canBeRecut = canBeRecut;
    const { probe } = view;
    const isInside = probe?.length === frame.rulers.length && probe.every((index, axis) => index < frame.shape[axis]);
    this.probe = isInside ? probe : null;
  }

  /** Whether these axes get equal lengths. Lengths in different units have no proportion to keep. @param {Ruler[]} rulers */
  stretches(rulers) {
    const units = new Set(rulers.map(({ units }) => (units?.startsWith("degree") ? "degree" : units)));
    return this.look.stretch || units.size > 1;
  }

  /** The value of the isosurface, or null if the volume is translucent. An address may give it as a level. */
  get isovalue() {
    const { isovalue, surface } = this.look;
    return isovalue ?? (surface === null ? null : this.scale.value(surface));
  }

  /** Returns a cell's indices, or for a mesh its position. @param {number[]} cell */
  name(cell) {
    const { frame } = this;
    if (!frame.isSampled) return `[${[...frame.outer.map(({ index }) => index), ...cell].join(", ")}]`;
    const found = lookUp(frame, cell);
    const places = frame.rulers.map((ruler, axis) => {
      const [from, to] = found?.part.edges[axis] ?? [];
      return (
        found &&
        format.position(ruler, found.part.positions[axis][found.offsets[axis]], (to - from) / found.part.strides[axis])
      );
    });
    return found ? places.reverse().join(", ") : "";
  }

  /** Says which cell this is, and what it holds. @param {number[]} cell */
  describe(cell) {
    const { frame } = this;
    const found = lookUp(frame, cell);
    if (frame.isSampled) {
      if (!found) return "The probe is not in this frame";
      const value =
        found.value === OUTSIDE ? "is outside the mesh" : `= ${format.reading(found.value, frame.range, frame.units)}`;
      return `${format.quantity(frame)} ${value} at ${this.name(cell)}`;
    }
    const name = format.quantity(frame) + this.name(cell);
    if (!found) return `${name} is not in this frame`;
    const places = frame.rulers.flatMap(({ name, units }, axis) => {
      const position = found.part.positions[axis][found.offsets[axis]];
      const extent = found.part.edges[axis].slice(found.offsets[axis]);
      return position === cell[axis] && !units ? [] : [`${name} = ${format.reading(position, extent, units)}`];
    });
    const value = format.reading(found.value, frame.range, frame.units);
    return `${name} = ${value}${places.length ? ` at ${places.join(", ")}` : ""}`;
  }
}

/** @param {Frame} frame @param {Part["role"]["kind"][]} kinds */
export function partsOf({ parts }, ...kinds) {
  return parts.filter(({ role }) => kinds.includes(role.kind));
}

/** Finds a cell in any part of a frame that has it. @param {Frame} frame @param {number[]} cell */
export function lookUp(frame, cell) {
  for (const part of partsOf(frame, "probe", "slice", "line", "volume")) {
    const offsets = cell.map((index, axis) => (index - part.start[axis]) / part.strides[axis]);
    const isInside = offsets.every(
      (offset, axis) => Number.isInteger(offset) && offset >= 0 && offset < part.count[axis],
    );
    if (!isInside || part.blocks || cell.length !== part.count.length) continue;
    return { part, offsets, value: part.values[offsets.reduce((at, offset, axis) => at * part.count[axis] + offset)] };
  }
  return undefined;
}
