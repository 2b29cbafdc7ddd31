// The names beside the tracks. Only those on screen are in the document.

import { button, element, find, name } from "./dom.js";
import { counted, number, roughly } from "./format.js";
import { USUAL_DEPTH } from "./layout.js";
import { changed, state } from "./state.js";

/** @import { Track } from "./layout.js" */
/** @import { Fold } from "./state.js" */

const container = find("#labels", HTMLElement);

/** @type {Map<Track, HTMLElement>} */
let shown = new Map();

/** @type {(thread: number, fold: Fold) => void} */
function setFold(thread, fold) {
  state.folds[thread] = fold;
  changed("layout");
}

/** @param {number} thread */
export const threadName = (thread) => state.trace.threads[thread].name || `Thread ${state.trace.threads[thread].tid}`;

/**
 * @param {HTMLElement} label
 * @param {number} thread
 */
function makeFoldable(label, thread) {
  const { depth, tooDeep } = state.trace.threads[thread];
  const fold = state.folds[thread];
  const toggle = () => setFold(thread, fold === "collapsed" ? "expanded" : "collapsed");
  Object.assign(label, { role: "button", tabIndex: 0, ariaExpanded: String(fold !== "collapsed") });
  label.onclick = (event) => event.target instanceof HTMLButtonElement || toggle();
  label.onkeydown = (event) => event.key !== "Enter" || event.target !== label || toggle();
  if (fold === "collapsed" || depth <= USUAL_DEPTH) return;
  const deeper = fold === "expanded"
    ? button(`Show ${counted(depth - USUAL_DEPTH, "deeper row")}`, "", () => setFold(thread, "deep"))
    : button(tooDeep ? `${number(tooDeep)} deeper calls not drawn` : "Show fewer rows", "", () => setFold(thread, "expanded"));
  deeper.className = "deeper";
  label.append(deeper);
}

/** @param {Track} track */
function makeLabel({ kind, index, top, height }) {
  const { processes, threads, frames, counters } = state.trace;
  const [title, note] = {
    process: () => [processes[index].name || "Process", `pid ${processes[index].pid}`],
    thread: () => [threadName(index), threads[index].name && String(threads[index].tid)],
    frames: () => [frames[index].name, counted(frames[index].count, "frame")],
    counter: () => [counters[index].name, `max ${roughly(counters[index].max)}`],
  }[kind]();
  const label = element("div", `label ${kind}`, element("div", "", name(title), element("small", "", note)));
  Object.assign(label.style, { top: `${top}px`, height: `${height}px` });
  if (kind === "thread") makeFoldable(label, index);
  return label;
}

/**
 * @param {Track[]} tracks Those on screen.
 * @param {number} height Of all tracks.
 */
export function showLabels(tracks, height) {
  container.style.height = `${height}px`;
  if (tracks.length === shown.size && tracks.every((track) => shown.has(track))) return;
  shown = new Map(tracks.map((track) => [track, shown.get(track) ?? makeLabel(track)]));
  container.replaceChildren(...shown.values());
}
