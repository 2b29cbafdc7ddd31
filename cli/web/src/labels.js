// The names beside the tracks. Only those on screen are in the document.

import { button, element, fill, find, name } from "./dom.js";
import { counted, number, roughly } from "./format.js";
import { USUAL_DEPTH } from "./layout.js";
import { changed, state, tasksFold } from "./state.js";
import { threadName } from "./threads.js";

/** @import { Track } from "./layout.js" */
/** @import { Fold } from "./state.js" */

const container = find("#labels", HTMLElement);

/** @type {Map<Track, HTMLElement>} */
let shown = new Map();

/** @type {(index: number, fold: Fold) => void} */
function setFold(index, fold) {
  state.folds[index] = fold;
  changed("layout");
}

/**
 * @param {HTMLElement} label
 * @param {number} index Into the folds.
 * @param {{depth: number, tooDeep: number}} rows
 */
function makeFoldable(label, index, { depth, tooDeep }) {
  const fold = state.folds[index];
  const toggle = () => setFold(index, fold === "collapsed" ? "expanded" : "collapsed");
  Object.assign(label, { role: "button", tabIndex: 0, ariaExpanded: String(fold !== "collapsed") });
  label.dataset.key = String(index);
  label.onclick = (event) => event.target instanceof HTMLButtonElement || toggle();
  label.onkeydown = (event) => event.key !== "Enter" || event.target !== label || toggle();
  if (fold === "collapsed" || depth <= USUAL_DEPTH) return;
  const deeper = fold === "expanded"
    ? button(`Show ${counted(depth - USUAL_DEPTH, "deeper row")}`, "", () => setFold(index, "deep"))
    : button(tooDeep ? `${number(tooDeep)} deeper calls not drawn` : "Show fewer rows", "", () => setFold(index, "expanded"));
  deeper.className = "deeper";
  deeper.dataset.key = String(index);
  label.append(deeper);
}

/** @param {Track} track */
function makeLabel({ kind, index, top, height }) {
  const { processes, threads, frames, counters } = state.trace;
  const [title, note] = {
    process: () => [processes[index].name || "Process", `pid ${processes[index].pid}`],
    thread: () => (threads[index].name ? [threads[index].name, String(threads[index].tid)] : [threadName(index), ""]),
    tasks: () => ["Tasks", `${number(processes[index].taskRows)} at once`],
    frames: () => [frames[index].name, frames[index].processes.length > 1 ? "frames" : counted(frames[index].count, "frame")],
    counter: () => [counters[index].name, `max ${roughly(counters[index].max)}`],
  }[kind]();
  const label = element("div", `label ${kind}`, element("div", "", name(title), element("small", "", note)));
  Object.assign(label.style, { top: `${top}px`, height: `${height}px` });
  if (kind === "thread") makeFoldable(label, index, threads[index]);
  if (kind === "tasks") makeFoldable(label, tasksFold(index), { depth: processes[index].taskRows, tooDeep: 0 });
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
  fill(container, ...shown.values());
}
