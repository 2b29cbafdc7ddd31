// Which tracks there are, and where each one's rows lie from top to bottom.

import { state } from "./state.js";

/** @import { Lane } from "./types.js" */
/** @typedef {{lane: Lane, top: number, height: number}} Row */

/**
 * @typedef {object} Track
 * @property {"process" | "frames" | "counter" | "thread"} kind
 * @property {number} index Into the trace's list of that kind.
 * @property {number} top
 * @property {number} height
 * @property {Row[]} rows
 */

export const CALL_HEIGHT = 18;
/** An expanded thread shows this many rows of calls until more are asked for. */
export const USUAL_DEPTH = 24;
const PADDING = 3;
const MIN_HEIGHT = 24;

/** @param {Lane} lane */
export const keyOf = (lane) => Object.values(lane).join();

/**
 * @param {number} thread
 * @returns {[Lane, number][]}
 */
function threadRows(thread) {
  const { depth, marks, offCpu } = state.trace.threads[thread];
  const fold = state.folds[thread];
  const shown = Math.min(depth, { collapsed: 1, expanded: USUAL_DEPTH, deep: Infinity }[fold]);
  /** @type {[Lane, number][]} */
  const rows = Array.from({ length: shown }, (_, depth) => [{ kind: "calls", thread, depth }, CALL_HEIGHT]);
  if (marks && (fold !== "collapsed" || !depth)) rows.unshift([{ kind: "marks", thread }, 15]);
  if (offCpu) rows.push([{ kind: "offCpu", thread }, 8]);
  return rows;
}

/** @returns {Track[]} */
export function layOut() {
  const { processes, threads, frames, counters } = state.trace;
  const filter = state.threadFilter.trim().toLowerCase();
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
  /** @type {(process: number, thread: number | null) => void} */
  const addCounters = (process, thread) => counters.forEach((counter, series) => {
    if (counter.process === process && counter.thread === thread) add("counter", series, [[{ kind: "counter", series }, 26]]);
  });

  processes.forEach((_, process) => {
    const shown = [...threads.entries()].filter(([, { name, tid, process: owner }]) =>
      owner === process && `${name} ${tid}`.toLowerCase().includes(filter));
    if (!shown.length) return;
    add("process", process, []);
    frames.forEach(({ guards, process: owner }, series) => {
      if (owner === process && (guards || series === state.frameSeries)) add("frames", series, [[{ kind: "frames", series }, CALL_HEIGHT]]);
    });
    if (!filter) addCounters(process, null);
    for (const [thread] of shown) {
      add("thread", thread, threadRows(thread));
      if (state.folds[thread] !== "collapsed") addCounters(process, thread);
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
