// The view, kept in the address so that a link or a reload restores it.

import { api, shown } from "./api.js";
import { find } from "./dom.js";
import { report } from "./notice.js";
import { changed, on, scrollTo, select, setView, state, wholeTrace } from "./state.js";
import { filterThreads, isMain } from "./threads.js";

/** @import { Fold } from "./state.js" */
/** @import { Range } from "./types.js" */

/** With more threads than this, only the busiest start out expanded. */
const MAX_EXPANDED = 12;
/** Tasks start out collapsed if they take more rows than this. */
const MAX_EXPANDED_TASK_ROWS = 8;
/** Browsers refuse to have the address rewritten very often. */
const WRITE_DELAY_MS = 200;

/** @returns {Fold[]} */
export function firstFolds() {
  const { threads, processes } = state.trace;
  const busiest = new Set(threads.toSorted((a, b) => b.calls - a.calls).slice(0, MAX_EXPANDED));
  const ofThreads = threads.map((thread, index) => busiest.has(thread) || (isMain(index) && processes.length <= MAX_EXPANDED));
  const ofTasks = processes.map(({ taskRows }) => taskRows <= MAX_EXPANDED_TASK_ROWS);
  return [...ofThreads, ...ofTasks].map((isExpanded) => (isExpanded ? "expanded" : "collapsed"));
}

export function traceTitle() {
  const { files } = state.trace;
  return files[0].replace(/.*[\\/]/, "") + (files.length > 1 ? ` and ${files.length - 1} more` : "");
}

/** Frames that the program calls frames come before marks that merely repeat. */
export function firstFrameSeries() {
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
  // What is live cannot be come back to.
  if (shown.edition !== null) return location.origin + location.pathname;
  const { view, scroll, selection, folds, search, threadFilter, frameSeries, group } = state;
  const query = new URLSearchParams({ view: writeRange(view) });
  if (scroll >= 1) query.set("scroll", String(Math.round(scroll)));
  if (selection?.kind === "item") query.set("item", String(selection.item.id));
  if (selection?.kind === "range") query.set("range", writeRange(selection.range));
  if (selection?.kind === "range" && selection.thread !== null) query.set("thread", String(selection.thread));
  if (search) query.set("search", search);
  if (group) query.set("group", group);
  if (threadFilter) query.set("filter", threadFilter);
  if (frameSeries !== firstFrameSeries()) query.set("frames", String(frameSeries));
  if (folds.join() !== firstFolds().join()) {
    const letters = folds.map((fold) => fold[0]).join("");
    query.set("folds", letters.replace(/(.)\1*/g, (run, letter) => `${letter}${run.length}`));
  }
  query.set("file", traceTitle());
  query.set("trace", state.trace.identity);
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

/**
 * The address's settings. Of a link to another trace only the texts are kept: its times and ids would lead astray.
 */
function settingsForThisTrace() {
  const query = new URLSearchParams(location.hash.slice(1));
  const banner = find("#stale-link", HTMLElement);
  banner.hidden = (query.get("trace") ?? state.trace.identity) === state.trace.identity;
  if (banner.hidden) return query;
  const file = query.get("file") ?? "another trace";
  const why = file === traceTitle()
    ? `${file} was recorded anew or has grown since this link was made, or another version of Flightline made the link.`
    : `This link is to ${file}, but ${traceTitle()} is being served.`;
  find("#stale-link span", HTMLElement).textContent = `${why} Its view and selection do not apply, so the whole trace is shown.`;
  find("#stale-link button", HTMLElement).onclick = () => (banner.hidden = true);
  return new URLSearchParams([...query].filter(([key]) => ["search", "filter", "group"].includes(key)));
}

/** While an address is being restored, the page neither rewrites it nor adds to the history. */
let restoring = 0;

/** Whatever in the address makes no sense is left at its default. */
export async function restore() {
  const query = settingsForThisTrace();
  restoring++;
  try {
    state.folds = readFolds(query.get("folds") ?? "");
    state.search = query.get("search") ?? "";
    state.group = /** @type {const} */ (["generic", "crate"]).find((group) => group === query.get("group")) ?? null;
    state.frameSeries = readIndex(query.get("frames"), state.trace.frames.length) ?? firstFrameSeries();
    setView(readRange(query.get("view")) ?? wholeTrace());
    await filterThreads(query.get("filter") ?? "");
    changed("search");
    scrollTo(readIndex(query.get("scroll"), Infinity) ?? 0);
    const range = readRange(query.get("range"));
    const id = readIndex(query.get("item"), Number.MAX_SAFE_INTEGER);
    const item = id === null ? null : await api.item(id).catch(report);
    const thread = readIndex(query.get("thread"), state.trace.threads.length);
    select(item ? { kind: "item", item } : range && { kind: "range", range, thread });
  } finally {
    restoring--;
  }
}

export function keepAddress() {
  let timer = 0;
  const write = () => restoring || history.replaceState(null, "", link());
  on(["view", "scroll", "layout", "selection", "search", "group"], () => {
    clearTimeout(timer);
    timer = window.setTimeout(write, WRITE_DELAY_MS);
  });
  on(["leaving"], () => {
    if (restoring) return;
    write();
    history.pushState(null, "", link());
  });
  addEventListener("popstate", () => restore().catch(report));
}
