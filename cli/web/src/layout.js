// Which tracks there are, and where each one's rows lie from top to bottom.

import { state, tasksFold } from "./state.js";
import { isShown, threadsByProcess } from "./threads.js";

/** @import { Lane } from "./types.js" */
/** @typedef {{lane: Lane, top: number, height: number}} Row */

/**
 * @typedef {object} Track
 * @property {"process" | "frames" | "counter" | "tasks" | "thread"} kind
 * @property {number} index Into the trace's list of that kind, which for tasks is that of processes.
 * @property {number} top
 * @property {number} height
 * @property {Row[]} rows
 */

export const CALL_HEIGHT = 18;
/** An expanded thread shows this many rows of calls until more are asked for. */
export const USUAL_DEPTH = 24;
const OVERLAPPING_FRAMES_HEIGHT = 56;
const PADDING = 3;
const MIN_HEIGHT = 24;

/** @param {Lane} lane */
export const keyOf = (lane) => Object.values(lane).join();

const MOST_ROWS = { collapsed: 1, expanded: USUAL_DEPTH, deep: Infinity };

/**
 * @param {number} thread
 * @returns {[Lane, number][]}
 */
function threadRows(thread) {
  const { depth, marks, offCpu } = state.trace.threads[thread];
  const fold = state.folds[thread];
  const shown = Math.min(depth, MOST_ROWS[fold]);
  /** @type {[Lane, number][]} */
  const rows = Array.from({ length: shown }, (_, depth) => [{ kind: "calls", thread, depth }, CALL_HEIGHT]);
  if (marks && (fold !== "collapsed" || !depth)) rows.unshift([{ kind: "marks", thread }, 15]);
  if (offCpu) rows.push([{ kind: "offCpu", thread }, 8]);
  return rows;
}

/** @returns {Track[]} */
export function layOut() {
  const { processes, threads, frames, counters } = state.trace;
  /** @type {Track[]} */
  const tracks = [];
  let top = 0;

  /** @type {(kind: Track["kind"], index: number, lanes: [Lane, number][]) => void} */
  const add = (kind, index, lanes) => {
    let bottom = top + PADDING;
    const rows = lanes.map(([lane, height]) => ({ lane, top: (bottom += height) - height, height }));
    const height = Math.max(MIN_HEIGHT, bottom + PADDING - top);
    if (kind === "thread" && threads[index].gaps) rows.push({ lane: { kind: "gaps", thread: index }, top, height: height - 1 });
    tracks.push({ kind, index, top, height, rows });
    top += height;
  };
  /** @type {(process: number, thread: number | null, isWanted: boolean) => void} */
  const addCounters = (process, thread, isWanted) => counters.forEach((counter, series) => {
    const isHere = counter.process === process && counter.thread === thread;
    if (isHere && (isWanted || series === state.foundCounter)) add("counter", series, [[{ kind: "counter", series }, 26]]);
  });

  threadsByProcess().forEach((all, process) => {
    const shown = all.filter(isShown);
    if (!shown.length) return;
    add("process", process, []);
    frames.forEach(({ guards, overlap, processes: owners }, series) => {
      if (!owners.includes(process) || !(guards || series === state.frameSeries)) return;
      add("frames", series, [[{ kind: "frames", series, process }, overlap ? OVERLAPPING_FRAMES_HEIGHT : CALL_HEIGHT]]);
    });
    addCounters(process, null, !state.filtered);
    const length = Math.min(processes[process].taskRows, MOST_ROWS[state.folds[tasksFold(process)]]);
    if (length) add("tasks", process, Array.from({ length }, (_, row) => [{ kind: "tasks", process, row }, CALL_HEIGHT]));
    for (const thread of shown) {
      add("thread", thread, threadRows(thread));
      addCounters(process, thread, state.folds[thread] !== "collapsed");
    }
  });
  return tracks;
}

/**
 * @template {{top: number, height: number}} Placed
 * @param {Placed[]} placed
 * @param {number} from
 * @param {number} to
 */
export const between = (placed, from, to) => placed.filter(({ top, height }) => top <= to && top + height > from);
