/** Small helps with elements and canvases. All outside text goes in as text. */

export const INK = "#e6e9ef";
export const SOFT = "#9aa5b6";
export const LINE = "#4a5568";
export const ACCENT = "#5cc8b4";
export const GROUND = "#12151b";

/**
 * The element that a selector finds, which must be of this type.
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

/** Sets only the properties that differ, since setting one may have the page laid out anew.
 * @template {Element} T
 * @param {T} element @param {Partial<T>} properties */
export function update(element, properties) {
  for (const [key, value] of Object.entries(properties)) {
    if (Reflect.get(element, key) !== value) Reflect.set(element, key, value);
  }
}

/** @param {string} selector */
export function copyOf(selector) {
  return find("*", HTMLElement, document.importNode(find(selector, HTMLTemplateElement).content, true));
}

/**
 * A list that is open stays as it is, unless its entries change.
 * @param {HTMLSelectElement} select @param {string[]} names @param {number} chosen
 */
export function offer(select, names, chosen) {
  const isNew = JSON.stringify(names) !== JSON.stringify([...select.options].map((option) => option.value));
  if (isNew) select.replaceChildren(...names.map((name) => new Option(name, name)));
  if (isNew || document.activeElement !== select) update(select, { selectedIndex: chosen });
}

/** Clears a canvas, and gives it as many pixels as it covers. Drawing counts in CSS pixels. @param {HTMLCanvasElement} canvas */
export function sheet(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height };
}

/** @param {CanvasRenderingContext2D} pen @param {string} colour @param {number[][]} points A gap is NaN. */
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

/** How far across and down an element the pointer is, from 0 to 1. @param {MouseEvent} event @param {Element} element */
export function pointer({ clientX, clientY }, element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
}
