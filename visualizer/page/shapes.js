/** The controls for what is drawn over a mesh or particles: edges, arrows and sizes. */

import { find, setOptions, update } from "./dom.js";

/** @import { Frame } from "./api.js" */
/** @import { ChosenView } from "./feed.js" */
/** @import { Shown } from "./shown.js" */

const edges = find("#edges", HTMLInputElement);

/** @type {{key: "arrows" | "sizes", select: HTMLSelectElement, choices: (frame: Frame) => string[]}[]} */
const LISTS = [
  { key: "arrows", select: find("#arrows", HTMLSelectElement), choices: (frame) => frame.arrowChoices },
  { key: "sizes", select: find("#sizes", HTMLSelectElement), choices: (frame) => frame.sizeChoices },
];

/** @param {(change: Partial<ChosenView>) => void} changeView */
export function editShapes(changeView) {
  edges.onchange = () => changeView({ edges: edges.checked });
  for (const { key, select } of LISTS)
    select.onchange = () => changeView({ [key]: select.selectedIndex ? select.value : null });
}

/** While the frame can be cut again, the controls show what has been asked for. @param {Shown} shown @param {ChosenView} asked */
export function showShapes({ frame, canBeRecut }, asked) {
  const view = canBeRecut ? asked : frame.view;
  update(edges, { checked: view.edges, disabled: !canBeRecut });
  update(find("label:has(#edges)", HTMLElement), { hidden: !frame.hasEdges });
  for (const { key, select, choices } of LISTS) {
    setOptions(select, ["none", ...choices(frame)], choices(frame).indexOf(view[key] ?? "") + 1);
    update(select, { disabled: !canBeRecut });
    update(find(`label:has(#${key})`, HTMLElement), { hidden: !choices(frame).length });
  }
}
