/** Lets the user edit the transfer function, which gives each level its opacity. */

import { BACKGROUND, INK, clamp, clearCanvas, find, stroke } from "./dom.js";
import { opacityAt } from "./scale.js";

/** @import { DisplayOptions } from "./api.js" */
/** @import { Scale } from "./scale.js" */

/** A corner is drawn with this radius, in pixels. */
const RADIUS = 5;
/** The pointer must be this near to a corner to drag it. */
const REACH = 12;
const MAX_CORNERS = 32;

const canvas = find("#transfer", HTMLCanvasElement);

/** @param {number[]} corner */
function place([level, opacity]) {
  return [
    RADIUS + level * (canvas.clientWidth - 2 * RADIUS),
    RADIUS + (1 - opacity) * (canvas.clientHeight - 2 * RADIUS),
  ];
}

/** @param {MouseEvent} event */
function cornerAt({ offsetX, offsetY }) {
  const [level, depth] = [
    [offsetX, canvas.clientWidth],
    [offsetY, canvas.clientHeight],
  ].map(([at, side]) => clamp((at - RADIUS) / (side - 2 * RADIUS), 0, 1));
  return [level, 1 - depth].map((part) => Math.round(1000 * part) / 1000);
}

/** @param {() => DisplayOptions} look @param {() => void} onChange */
export function editTransfer(look, onChange) {
  /** @type {[number, number] | undefined} */
  let held;
  /** @param {MouseEvent} event */
  const near = ({ offsetX, offsetY }) =>
    look().opacity.find((corner) => Math.hypot(place(corner)[0] - offsetX, place(corner)[1] - offsetY) < REACH);
  /** @param {PointerEvent} event */
  const move = (event) => {
    if (!held) return;
    held.splice(0, 2, ...cornerAt(event));
    look().opacity.sort((a, b) => a[0] - b[0]);
    onChange();
  };
  canvas.onpointerdown = (event) => {
    held = near(event);
    if (!held && look().opacity.length < MAX_CORNERS) look().opacity.push((held = [0, 0]));
    canvas.setPointerCapture(event.pointerId);
    move(event);
  };
  canvas.onpointermove = move;
  canvas.onlostpointercapture = () => (held = undefined);
  canvas.ondblclick = (event) => {
    const unwanted = near(event);
    if (look().opacity.length > 2) look().opacity = look().opacity.filter((corner) => corner !== unwanted);
    onChange();
  };
}

/** @param {DisplayOptions} look @param {Scale} scale */
export function drawTransfer({ opacity }, scale) {
  const { pen, width, height } = clearCanvas(canvas);
  pen.fillStyle = BACKGROUND;
  pen.fillRect(0, 0, width, height);
  for (let level = 0; level < 256; level++) {
    const [x, y] = place([level / 256, opacityAt(opacity, level / 255)]);
    pen.fillStyle = `rgb(${scale.colours[level]})`;
    pen.fillRect(x, y, width / 256 + 1, height - y);
  }
  stroke(pen, INK, [[0, opacityAt(opacity, 0)], ...opacity, [1, opacityAt(opacity, 1)]].map(place));
  pen.fillStyle = INK;
  for (const [x, y] of opacity.map(place)) {
    pen.beginPath();
    pen.arc(x, y, RADIUS - 1, 0, 2 * Math.PI);
    pen.fill();
  }
}
