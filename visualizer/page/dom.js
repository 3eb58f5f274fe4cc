/** Finds and updates elements, and draws on canvases. Text from outside is never inserted as HTML. */

export const INK = "#e6e9ef";
export const SOFT = "#9aa5b6";
export const LINE = "#4a5568";
export const GRID = "#2a313d";
export const ACCENT = "#5cc8b4";
export const BACKGROUND = "#12151b";

/** The font of ticks and of the titles of axes. */
export const FONT = "11px system-ui, sans-serif";

const measuringPen = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
measuringPen.font = FONT;

/** Returns how many pixels a label is wide. @param {string} text */
export function widthOf(text) {
  return Math.ceil(measuringPen.measureText(text).width);
}

/**
 * Returns an element's size, which is kept up to date. Asking the element would make the browser lay the page out.
 * @param {Element} element @param {() => void} onChange
 */
export function watchSize(element, onChange) {
  const size = { width: 0, height: 0 };
  new ResizeObserver(([{ contentRect }]) => {
    size.width = contentRect.width;
    size.height = contentRect.height;
    onChange();
  }).observe(element);
  return size;
}

/**
 * Returns the element that a selector finds, which must be of this type.
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} within
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {string} selector @param {string} text @param {ParentNode} within */
export function write(selector, text, within = document) {
  const element = find(selector, HTMLElement, within);
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Sets only the properties that differ, since setting one may make the browser lay the page out again.
 * @template {Element} T
 * @param {T} element @param {Partial<T>} properties
 */
export function update(element, properties) {
  for (const [key, value] of Object.entries(properties)) {
    if (Reflect.get(element, key) !== value) Reflect.set(element, key, value);
  }
}

/** Returns a new copy of a template's element. @param {string} selector */
export function copyOf(selector) {
  return find("*", HTMLElement, document.importNode(find(selector, HTMLTemplateElement).content, true));
}

/**
 * Sets a list's entries and the chosen one. A list that the user has open is left alone, unless its entries change.
 * @param {HTMLSelectElement} select @param {string[]} names @param {number} chosen
 */
export function setOptions(select, names, chosen) {
  const isNew = JSON.stringify(names) !== JSON.stringify([...select.options].map((option) => option.value));
  if (isNew) select.replaceChildren(...names.map((name) => new Option(name, name)));
  if (isNew || document.activeElement !== select) update(select, { selectedIndex: chosen });
}

/**
 * Clears a canvas, and gives it as many pixels as it covers. The returned pen and size count in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function clearCanvas(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  return { pen, width, height };
}

/**
 * Draws a line through the points. A point whose y is NaN leaves a gap.
 * @param {CanvasRenderingContext2D} pen @param {string} colour @param {number[][]} points
 */
export function stroke(pen, colour, points) {
  pen.beginPath();
  points.forEach(([x, y], place) => (Number.isNaN(points[place - 1]?.[1]) ? pen.moveTo(x, y) : pen.lineTo(x, y)));
  pen.strokeStyle = colour;
  pen.stroke();
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

/**
 * Returns how far across and down an element the pointer is, from 0 to 1.
 * @param {MouseEvent} event @param {Element} element
 */
export function pointer({ clientX, clientY }, element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
}
