// What clicks and keys ask for.

import { api } from "./api.js";
import { linkedCall } from "./links.js";
import { report, toast } from "./notice.js";
import { changed, select, selectedItem, selectedRange, setView, state } from "./state.js";
import { link } from "./url.js";

/** @import { Scope } from "./api.js" */
/** @import { FrameSeries, Item, Step } from "./types.js" */

/** @type {Record<Step, string>} */
const NOTHING_THERE = {
  next: "This is the last one.",
  previous: "This is the first one.",
  slowest: "None has a known duration.",
  "first-poll": "The trace has no poll of this task.",
  task: "This task is too short to be in the index.",
  "next-poll": "This is the task’s last poll in the trace.",
  "previous-poll": "This is the task’s first poll in the trace.",
  caller: "This call has no traced caller.",
};

export function zoomToSelection() {
  const range = selectedRange();
  if (!range) return;
  const { from, to } = range;
  const margin = to > from ? (to - from) * 0.08 : (state.view.to - state.view.from) / 8;
  setView({ from: from - margin, to: to + margin });
}

/**
 * Moves the view no more than it takes to see the item well.
 * @param {Item} item
 */
function bringIntoView({ start, end }) {
  const duration = end - start;
  const { from, to } = state.view;
  const legible = duration === 0 || (duration > (to - from) / 100 && duration < to - from);
  if (legible && start >= from && start + duration <= to) return;
  const length = legible ? to - from : duration * 4;
  const middle = start + duration / 2;
  setView({ from: middle - length / 2, to: middle + length / 2 });
}

/** Choices are made one after another, so that quick steps each start from the last one's result. */
let choosing = Promise.resolve();
let unanswered = new AbortController();

/** Clears the selection, and keeps a late answer from making another. */
export function selectNothing() {
  unanswered.abort();
  unanswered = new AbortController();
  select(null);
}

/**
 * @param {() => Promise<Item | null>} lookUp
 * @param {"stay" | "reveal" | "zoom"} motion
 * @param {string} [otherwise]
 */
function choose(lookUp, motion, otherwise = "") {
  const { signal } = unanswered;
  choosing = choosing.then(async () => {
    const item = signal.aborted ? null : await lookUp();
    if (signal.aborted) return;
    if (!item) return toast(otherwise);
    select({ kind: "item", item });
    if (motion === "stay") return;
    if (motion === "zoom") zoomToSelection();
    else bringIntoView(item);
    changed("reveal");
  }).catch(report);
}

/** @type {(id: number, motion: "stay" | "reveal" | "zoom") => void} */
export const selectItem = (id, motion) => choose(() => api.item(id), motion);

/** @param {string} text */
const ofShownThreads = (text) => (state.filtered ? text.replace(/\.$/, " on the threads that the filter shows.") : text);

/** @type {(id: number, scope: Scope) => void} */
export function selectSlowestCall(id, scope) {
  const nothing = "No call of it was found.";
  choose(() => api.slowestCall(id, scope), "reveal", scope.filter ? ofShownThreads(nothing) : nothing);
}

/** @param {number} label */
export const selectFirstMark = (label) => choose(() => api.firstMark(label, state.threadFilter), "reveal", ofShownThreads("No such mark was found."));

/** @param {FrameSeries} series */
export function selectSlowestFrame({ slowest, open }) {
  const lookUp = () => (slowest === null ? api.item(open[0].id) : api.step(slowest[0], "slowest", state.threadFilter));
  choose(lookUp, "zoom", ofShownThreads("No such frame was found."));
}

/** @param {Step} to */
export function step(to) {
  const isByName = to === "next" || to === "previous" || to === "slowest";
  choose(async () => {
    const item = selectedItem();
    if (!item) throw new Error("Select a call, a task, a frame or a mark first.");
    return api.step(item.id, to, isByName ? state.threadFilter : "");
  }, "reveal", isByName ? ofShownThreads(NOTHING_THERE[to]) : NOTHING_THERE[to]);
}

/** @param {"back" | "forward"} direction */
export function stepAlongLink(direction) {
  choose(async () => {
    const item = selectedItem();
    if (!state.trace.hasLinks) throw new Error("This trace has no links. Record with FLIGHTLINE_COUNTERS=wakes, or use flow().");
    if (!item) throw new Error("Select a call, a task or a frame first.");
    const id = await linkedCall(item, direction);
    return id === null ? null : api.item(id);
  }, "reveal", direction === "back" ? "No traced call woke this or handed it over." : "This woke no traced call, and handed nothing over.");
}

export function foldAll() {
  state.folds.fill(state.folds.every((fold) => fold === "collapsed") ? "expanded" : "collapsed");
  changed("layout");
}

export function copyLink() {
  navigator.clipboard.writeText(link()).then(
    () => toast(location.pathname === "/" ? "Copied a link to this view." : "Copied a link to this view. It holds the secret."),
    () => toast("The browser refused to copy. The address bar holds the same link."),
  );
}
