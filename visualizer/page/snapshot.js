/** Saves what the page shows as a PNG file. */

import { BACKGROUND, INK, SOFT, find } from "./dom.js";
import * as format from "./format.js";

/** @import { Frame } from "./api.js" */

const DENSITY = 2;
const MARGIN = 12;
const TITLE = 44;

/**
 * Saves the pictures, charts and captions, each in its place. `ends` are the values at the ends of the colour bar.
 * @param {Frame} frame @param {number[]} ends
 */
export function saveSnapshot(frame, ends) {
  const [area, controls] = ["main", ".controls"].map((selector) => find(selector, HTMLElement).getBoundingClientRect());
  const height = find("footer", HTMLElement).getBoundingClientRect().top - controls.bottom + TITLE;
  const canvas = Object.assign(document.createElement("canvas"), {
    width: DENSITY * (area.width + 2 * MARGIN),
    height: DENSITY * height,
  });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.fillStyle = BACKGROUND;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(DENSITY, DENSITY);
  pen.fillStyle = INK;
  pen.font = "15px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const facts = [format.ruler({ name: format.quantity(frame), units: frame.units }), `step ${frame.step}`];
  if (frame.time !== null) facts.push(`time ${format.number(frame.time, 7)}`);
  facts.push(...frame.parameters.slice(0, 6).map(({ name, value }) => `${name} ${format.number(value, 6)}`));
  pen.fillText(facts.join(", "), MARGIN, TITLE / 2, area.width - 420);
  pen.drawImage(find("#bar", HTMLCanvasElement), area.width - 330, TITLE / 2 - 7, 256, 14);
  pen.fillText(format.number(ends[1], 4), area.width - 68, TITLE / 2);
  pen.textAlign = "right";
  pen.fillText(format.number(ends[0], 4), area.width - 336, TITLE / 2);

  pen.translate(MARGIN - area.left, TITLE - controls.bottom);
  pen.textAlign = "center";
  for (const element of document.querySelectorAll(".card :is(canvas, img, b, .caption span, .ticks span), .chart h2")) {
    if (!element.checkVisibility({ opacityProperty: true })) continue;
    if (element instanceof HTMLCanvasElement || element instanceof HTMLImageElement) {
      const { left, top, width, height } = element.getBoundingClientRect();
      pen.imageSmoothingEnabled = !element.closest("figure");
      pen.drawImage(element, left, top, width, height);
      continue;
    }
    const text = document.createRange();
    text.selectNodeContents(element);
    const { left, top, width, height } = text.getBoundingClientRect();
    pen.save();
    pen.translate(left + width / 2, top + height / 2);
    if (element.closest(".down")) pen.rotate(-Math.PI / 2);
    pen.fillStyle = element.matches("span") ? SOFT : INK;
    pen.font = `${getComputedStyle(element).fontSize} system-ui, sans-serif`;
    pen.fillText(element.textContent ?? "", 0, 0);
    pen.restore();
  }
  Object.assign(document.createElement("a"), {
    href: canvas.toDataURL(),
    download: `${frame.variable}-step-${frame.step}.png`,
  }).click();
}
