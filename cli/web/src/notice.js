// Loading, empty and error states, passing messages, and the tooltip.

import { Fatal } from "./api.js";
import { element, fill, find } from "./dom.js";
import { abbreviate } from "./format.js";
import { on } from "./state.js";

const TOAST_MS = 4000;
const TOOLTIP_PART_CHARS = 160;
const notice = find("#notice", HTMLElement);
const toastBox = find("#toast", HTMLElement);
const tooltip = find("#tooltip", HTMLElement);
let toastTimer = 0;

/**
 * Takes the timeline's place.
 * @param {string} title
 * @param {string} text
 * @param {number | null} progress
 */
export function showNotice(title, text, progress) {
  find("#workspace", HTMLElement).hidden = true;
  tooltip.hidden = true;
  notice.hidden = false;
  find("#notice h2", HTMLElement).textContent = title;
  find("#notice p", HTMLElement).textContent = text;
  Object.assign(find("#notice progress", HTMLProgressElement), { hidden: progress === null, value: progress ?? 0 });
}

export function showWorkspace() {
  notice.hidden = true;
  find("#workspace", HTMLElement).hidden = false;
}

/** @param {string} text */
export function toast(text) {
  Object.assign(toastBox, { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => (toastBox.hidden = true), TOAST_MS);
}

/**
 * The server words its errors for a terminal.
 * @param {Error} error
 */
export const sentence = ({ message }) => message.replace(/^./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");

/** @param {Error} error */
export function report(error) {
  if (!(error instanceof Fatal)) return toast(sentence(error));
  notice.classList.add("failed");
  showNotice("The trace cannot be shown", sentence(error), null);
}

/**
 * @param {MouseEvent} pointer
 * @param {string[] | null} lines A title, then details.
 */
export function showTooltip(pointer, lines) {
  tooltip.hidden = !lines;
  if (!lines) return;
  fill(tooltip, ...lines.map((line, index) => element(index ? "p" : "b", "", abbreviate(line, TOOLTIP_PART_CHARS))));
  const x = Math.min(pointer.clientX + 14, innerWidth - tooltip.offsetWidth - 8);
  const below = pointer.clientY + 18;
  const y = below + tooltip.offsetHeight < innerHeight ? below : pointer.clientY - tooltip.offsetHeight - 10;
  tooltip.style.transform = `translate(${x}px, ${y}px)`;
}

/** What a tooltip describes may move, or be drawn anew, without the pointer leaving it. */
export function startTooltip() {
  const hide = () => (tooltip.hidden = true);
  on(["view", "scroll", "layout", "selection", "theme"], hide);
  for (const type of ["pointerdown", "pointerout", "click", "keydown", "scroll", "blur"]) addEventListener(type, hide, { capture: true });
}
