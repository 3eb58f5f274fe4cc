/** Saves what the page shows as a PNG file: a heading that names the frame, the colour bar, and the cards. */

import { LABEL_HEIGHT } from "./axis.js";
import { BACKGROUND, FONT, INK, SOFT, find } from "./dom.js";
import * as format from "./format.js";
import { partsOf } from "./shown.js";

/** @import { Shown } from "./shown.js" */

const DENSITY = 2;
const MARGIN = 16;
const HEADING_FONT = "14px system-ui, sans-serif";
const LINE_HEIGHT = 20;
const BAR = { width: 420, height: 14, room: 44 };

/** The cards must have just been drawn from the same frame. @param {Shown} shown */
export function saveSnapshot(shown) {
  const { frame } = shown;
  const cards = [...document.querySelectorAll(".card:not(#steering)")].filter(isVisible);
  const boxes = cards.map((card) => card.getBoundingClientRect());
  const left = Math.min(innerWidth, ...boxes.map((box) => box.left));
  const top = Math.min(innerHeight, ...boxes.map((box) => box.top));
  const width = Math.max(BAR.width + 2 * MARGIN, ...boxes.map((box) => box.right - left));
  const height = Math.max(0, ...boxes.map((box) => box.bottom - top));

  const canvas = document.createElement("canvas");
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.font = HEADING_FONT;
  const lines = heading(shown).flatMap((paragraph) => wrap(pen, paragraph, width));
  const hasBar = frame.kind === "field" && Boolean(shown.look.range ?? frame.range);
  const above = lines.length * LINE_HEIGHT + (hasBar ? BAR.room : MARGIN / 2);
  canvas.width = DENSITY * (width + 2 * MARGIN);
  canvas.height = DENSITY * (above + height + 2 * MARGIN);
  pen.fillStyle = BACKGROUND;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(DENSITY, DENSITY);
  pen.translate(MARGIN, MARGIN);
  Object.assign(pen, { font: HEADING_FONT, fillStyle: INK, textBaseline: "middle" });
  lines.forEach((line, place) => pen.fillText(line, 0, (place + 0.5) * LINE_HEIGHT));
  pen.textAlign = "center";
  if (hasBar) drawBar(pen, shown, lines.length * LINE_HEIGHT + 4);
  pen.translate(-left, above - top);
  for (const card of cards) copyCard(pen, card);
  Object.assign(document.createElement("a"), {
    href: canvas.toDataURL(),
    download: `${frame.variable}-step-${frame.step}.png`,
  }).click();
}

/** @param {Element} element */
function isVisible(element) {
  return element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
}

/** @param {Shown} shown */
function heading(shown) {
  const { frame, scale, probe, isovalue } = shown;
  const facts = [
    format.withUnits({ name: format.quantity(frame), units: frame.units }),
    ...frame.outer.map(({ ruler, index, position, width }) => format.place(ruler, index, position, width)),
    `run ${format.run(frame.run)}`,
    `step ${frame.step}`,
    frame.date ?? (frame.time !== null && `time ${format.time(frame.time)}`),
    ...frame.parameters.map(({ name, value }) => `${name} ${value}`),
  ];
  const hasSurface = isovalue !== null && partsOf(frame, "volume").length > 0;
  const ways = [
    frame.range && `${scale.isLog ? "log scale" : "scale"} from ${format.ends(scale.axis.ends).join(" to ")}`,
    hasSurface && `isosurface at ${format.reading(isovalue, scale.axis.ends)}`,
    probe && `probe ${shown.describe(probe)}`,
  ];
  const paragraphs = [facts, ways].map((items) => items.filter(Boolean).join(", "));
  return [...paragraphs, ...frame.notes, ...scale.notes].filter(Boolean);
}

/** Breaks a text at its spaces into lines that fit. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} width */
function wrap(pen, text, width) {
  const [first, ...words] = text.split(" ");
  const lines = [first];
  for (const word of words) {
    const longer = `${lines.at(-1)} ${word}`;
    if (pen.measureText(longer).width > width) lines.push(word);
    else lines[lines.length - 1] = longer;
  }
  return lines;
}

/** @param {CanvasRenderingContext2D} pen @param {Shown} shown @param {number} top */
function drawBar(pen, { scale }, top) {
  pen.drawImage(find("#bar", HTMLCanvasElement), MARGIN, top, BAR.width, BAR.height);
  Object.assign(pen, { font: FONT, fillStyle: SOFT });
  for (const { place, label } of scale.axis.ticks(BAR.width, false)) {
    const x = MARGIN + place * (BAR.width - 1);
    pen.fillRect(x, top + BAR.height, 1, 4);
    pen.fillText(label, x, top + BAR.height + 4 + LABEL_HEIGHT / 2);
  }
}

/** Draws a card's pictures, marks and words where they are on the page. @param {CanvasRenderingContext2D} pen @param {Element} card */
function copyCard(pen, card) {
  const box = card.getBoundingClientRect();
  pen.save();
  pen.beginPath();
  pen.rect(box.left, box.top, box.width, box.height);
  pen.clip();
  for (const element of [...card.querySelectorAll("canvas, img, i, .pin")].filter(isVisible)) {
    const { left, top, width, height } = element.getBoundingClientRect();
    if (element instanceof HTMLCanvasElement || element instanceof HTMLImageElement) {
      pen.imageSmoothingEnabled = !element.closest(".sheet");
      if (element.width && element.height) pen.drawImage(element, left, top, width, height);
    } else if (element.matches(".pin")) {
      drawPin(pen, left + width / 2, top + height / 2);
    } else {
      pen.fillStyle = SOFT;
      pen.fillRect(left, top, width, height);
    }
  }
  for (const element of card.querySelectorAll("b, .title, #sampling, :is(.caption, .legend, .ticks) > span")) {
    if (isVisible(element) && element.firstChild) copyWords(pen, element, element.firstChild);
  }
  pen.restore();
}

/** @param {CanvasRenderingContext2D} pen @param {number} x @param {number} y */
function drawPin(pen, x, y) {
  for (const [place, colour] of ["white", "black"].entries()) {
    pen.beginPath();
    pen.arc(x, y, 4 + place, 0, 2 * Math.PI);
    pen.strokeStyle = colour;
    pen.stroke();
  }
}

/** Each word is placed by itself, since a caption may take several lines. @param {CanvasRenderingContext2D} pen @param {Element} element @param {Node} text */
function copyWords(pen, element, text) {
  const { color, fontWeight, fontSize, fontFamily, writingMode } = getComputedStyle(element);
  const range = document.createRange();
  Object.assign(pen, { fillStyle: color, font: `${fontWeight} ${fontSize} ${fontFamily}` });
  for (const { 0: word, index } of (text.textContent ?? "").matchAll(/\S+/g)) {
    range.setStart(text, index);
    range.setEnd(text, index + word.length);
    const { left, top, width, height } = range.getBoundingClientRect();
    pen.save();
    pen.translate(left + width / 2, top + height / 2);
    if (writingMode.startsWith("vertical")) pen.rotate(-Math.PI / 2);
    pen.fillText(word, 0, 0, Math.max(width, height) + 1);
    pen.restore();
  }
}
