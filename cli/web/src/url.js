// The view, kept in the address so that a link or a reload restores it.

import { api } from "./api.js";
import { report } from "./notice.js";
import { changed, on, scrollTo, select, setView, state, wholeTrace } from "./state.js";

/** @import { Fold } from "./state.js" */
/** @import { Range } from "./types.js" */

/** With more threads than this, only the busiest start out expanded. */
const MAX_EXPANDED = 12;
/** Browsers refuse to have the address rewritten very often. */
const WRITE_DELAY_MS = 200;

/** @returns {Fold[]} */
function firstFolds() {
  const { threads } = state.trace;
  const busiest = new Set(threads.toSorted((a, b) => b.calls - a.calls).slice(0, MAX_EXPANDED));
  return threads.map((thread) => (busiest.has(thread) ? "expanded" : "collapsed"));
}

/** Frames that the program calls frames come before marks that merely repeat. */
function firstFrameSeries() {
  const { frames } = state.trace;
  const named = frames.findIndex((series) => series.name === "frame");
  return named >= 0 ? named : Math.max(0, frames.findIndex((series) => series.guards));
}

/** @param {Range} range */
const writeRange = ({ from, to }) => `${Math.round(from)}-${Math.round(to)}`;

/** @param {string | null} text */
function readRange(text) {
  const [, from, to] = (text?.match(/^(\d{1,19})-(\d{1,19})$/) ?? []).map(Number);
  return from < to ? { from, to } : null;
}

/**
 * @param {string | null} text
 * @param {number} limit
 */
const readIndex = (text, limit) => (text && /^\d+$/.test(text) && Number(text) < limit ? Number(text) : null);

export function link() {
  const { view, scroll, selection, folds, search, threadFilter, frameSeries } = state;
  const query = new URLSearchParams({ view: writeRange(view) });
  if (scroll >= 1) query.set("scroll", String(Math.round(scroll)));
  if (selection?.kind === "item") query.set("item", String(selection.item.id));
  if (selection?.kind === "range") query.set("range", writeRange(selection.range));
  if (selection?.kind === "range" && selection.thread !== null) query.set("thread", String(selection.thread));
  if (search) query.set("search", search);
  if (threadFilter) query.set("filter", threadFilter);
  if (frameSeries !== firstFrameSeries()) query.set("frames", String(frameSeries));
  if (folds.join() !== firstFolds().join()) {
    const letters = folds.map((fold) => fold[0]).join("");
    query.set("folds", letters.replace(/(.)\1*/g, (run, letter) => `${letter}${run.length}`));
  }
  return `${location.origin}${location.pathname}#${query}`;
}

/** @param {string} text */
function readFolds(text) {
  const folds = firstFolds();
  let thread = 0;
  for (const [, letter, count] of text.matchAll(/([ced])(\d+)/g)) {
    folds.fill(letter === "c" ? "collapsed" : letter === "e" ? "expanded" : "deep", thread, (thread += Number(count)));
  }
  return folds;
}

/** Whatever in the address makes no sense is left at its default. */
export function restore() {
  const query = new URLSearchParams(location.hash.slice(1));
  state.folds = readFolds(query.get("folds") ?? "");
  state.threadFilter = query.get("filter") ?? "";
  state.search = query.get("search") ?? "";
  state.frameSeries = readIndex(query.get("frames"), state.trace.frames.length) ?? firstFrameSeries();
  changed("layout");
  changed("search");
  setView(readRange(query.get("view")) ?? wholeTrace());
  scrollTo(readIndex(query.get("scroll"), Infinity) ?? 0);
  const range = readRange(query.get("range"));
  select(range && { kind: "range", range, thread: readIndex(query.get("thread"), state.trace.threads.length) });
  const id = readIndex(query.get("item"), Number.MAX_SAFE_INTEGER);
  if (id !== null) api.item(id).then((item) => select({ kind: "item", item }), report);
}

export function keepAddress() {
  let timer = 0;
  on(["view", "scroll", "layout", "selection", "search"], () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => history.replaceState(null, "", link()), WRITE_DELAY_MS);
  });
  addEventListener("hashchange", restore);
}
