// What threads are called, their order, and which of them the filter shows.

import { api, shown } from "./api.js";
import { changed, on, state } from "./state.js";

/** @type {Map<string, number> | undefined} How many threads have each name. */
let namesakes;
on(["trace"], () => (namesakes = undefined));

/**
 * A thread's name, with its id if that alone would not tell which it is.
 * @param {number} thread
 */
export function threadName(thread) {
  const { threads } = state.trace;
  namesakes ??= threads.reduce((counts, { name }) => counts.set(name, (counts.get(name) ?? 0) + 1), new Map());
  const { name, tid } = threads[thread];
  return !name ? `Thread ${tid}` : namesakes?.get(name) === 1 ? name : `${name} (${tid})`;
}

/** @param {number} process */
export function processName(process) {
  const { name, pid } = state.trace.processes[process];
  return `${name || "process"} (pid ${pid})`;
}

/**
 * As `threadName`, and with its process if there are several.
 * @param {number} thread
 */
export const placeOf = (thread) =>
  threadName(thread) + (state.trace.processes.length > 1 ? ` of ${processName(state.trace.threads[thread].process)}` : "");

/** @param {number} thread */
export function isMain(thread) {
  const { tid, name, process } = state.trace.threads[thread];
  return tid === state.trace.processes[process].pid || name === "main";
}

/** The threads of each process: the main one first, and the others by their first events. */
export function threadsByProcess() {
  const lists = state.trace.processes.map(() => /** @type {number[]} */ ([]));
  state.trace.threads.forEach(({ process }, thread) => lists[process].push(thread));
  return lists.map((threads) => threads.sort((a, b) => Number(isMain(b)) - Number(isMain(a))));
}

/**
 * The server does the matching, so that it is that of `--thread`.
 * @type {(filter: string, edition: number | null) => Promise<Set<number> | null>}
 */
export const threadsMatching = async (filter, edition) => (filter.trim() ? new Set(await api.threads(filter, edition)) : null);

/** @param {string} filter */
export async function filterThreads(filter) {
  state.threadFilter = filter;
  const { edition } = shown;
  const matching = await threadsMatching(filter, edition);
  if (filter !== state.threadFilter || edition !== shown.edition) return;
  state.filtered = matching;
  state.revealed = null;
  changed("layout");
}

/** @param {number} thread */
export const isShown = (thread) => !state.filtered || state.filtered.has(thread) || thread === state.revealed;
