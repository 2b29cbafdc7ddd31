// All that the user has chosen. Views draw from it, and hear of changes by topic.

import { pathOf } from "./format.js";

/** @import { Group, Links, Range, Selection, Trace } from "./types.js" */
/** @typedef {"trace" | "view" | "scroll" | "layout" | "selection" | "links" | "search" | "group" | "theme" | Move} Topic */
/** @typedef {"reveal" | "reveal-counter" | "reveal-work" | "leaving"} Move */
/** @typedef {"collapsed" | "expanded" | "deep"} Fold */

const NARROWEST_VIEW = 10;

export const state = {
  trace: /** @type {Trace} */ ({}),
  /** @type {Range} */
  view: { from: 0, to: 1 },
  scroll: 0,
  /** @type {Selection} */
  selection: null,
  /** @type {Links | null} Those of the selected item, once they are known. */
  links: null,
  /** @type {Range | null} The range under a drag that has not ended. */
  dragged: null,
  /** @type {Fold[]} For each thread, and then for the tasks of each process. */
  folds: [],
  threadFilter: "",
  /** @type {Set<number> | null} The threads that match the filter, if there is one. */
  filtered: null,
  /** @type {number | null} A thread that is shown in spite of the filter, because the selection went there. */
  revealed: null,
  /** @type {number | null} The counter that the search went to. */
  foundCounter: null,
  search: "",
  /** @type {Group | null} */
  group: null,
  frameSeries: 0,
};

const topics = new EventTarget();

/** @param {Topic} topic */
export function changed(topic) {
  topics.dispatchEvent(new Event(topic));
}

/**
 * @param {Topic[]} wanted
 * @param {() => void} listener
 */
export function on(wanted, listener) {
  for (const topic of wanted) topics.addEventListener(topic, listener);
}

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** @returns {Range} */
export const wholeTrace = () => ({ from: state.trace.start, to: Math.max(state.trace.start + NARROWEST_VIEW, state.trace.duration) });

/** @param {Range} range */
export const lengthOf = ({ from, to }) => to - from;

/** @param {number} length */
const allowedLength = (length) => clamp(length, NARROWEST_VIEW, lengthOf(wholeTrace()));

/** @param {Range} range */
export function setView({ from, to }) {
  const length = allowedLength(to - from);
  const start = clamp(from - (length - (to - from)) / 2, wholeTrace().from, wholeTrace().to - length);
  state.view = { from: start, to: start + length };
  changed("view");
}

/**
 * @param {number} factor Above 1 shows more time.
 * @param {number} anchor The share of the view's width that stays in place.
 */
export function zoom(factor, anchor) {
  const { from, to } = state.view;
  const length = allowedLength((to - from) * factor);
  const start = from + (to - from - length) * anchor;
  setView({ from: start, to: start + length });
}

/** @param {number} share Of the view's width. */
export function pan(share) {
  const { from, to } = state.view;
  const shift = (to - from) * share;
  setView({ from: from + shift, to: to + shift });
}

/** @param {number} top */
export function scrollTo(top) {
  state.scroll = Math.max(0, top);
  changed("scroll");
}

/** @param {Selection} selection */
export function select(selection) {
  /** @param {Selection} of */
  const kindOf = (of) => (of?.kind === "item" ? of.item.kind : of?.kind);
  // Steps from call to call would bury the browser's history.
  if (selection?.kind === "range" || kindOf(selection) !== kindOf(state.selection)) changed("leaving");
  state.selection = selection;
  changed("selection");
}

/** @param {number} process */
export const tasksFold = (process) => state.trace.threads.length + process;

/**
 * As on the server, a method also goes by `Type::method`.
 * @param {string} name
 */
export function isFound(name) {
  const text = state.search.trim().toLowerCase();
  return name.toLowerCase().includes(text) || (text.includes(":") && pathOf(name).join("::").toLowerCase().includes(text));
}

export const selectedItem = () => (state.selection?.kind === "item" ? state.selection.item : null);

/** @returns {Range | null} */
export function selectedRange() {
  if (state.selection?.kind === "range") return state.selection.range;
  const item = selectedItem();
  return item && { from: item.start, to: item.end };
}
