// The page's only door to the server.

/** @import { FrameCauses, FunctionRow, Group, Item, Lane, Links, Matches, Range, RangeReport } from "./types.js" */
/** @import { Action, News, ProcessStatus, Wish } from "./types.js" */
/** @import { Sampled, Status, Step, TaskDetails, Trace, ViewportReply, Weight } from "./types.js" */
/** @typedef {{range?: Range, thread?: number | null, filter?: string}} Scope Where to look. What is not given is not narrowed. */

/** The trace cannot be shown any more: the server is gone, or the file changed under it. */
export class Fatal extends Error {}

const GONE = 410;

/** Which run of the server this page shows. Ids mean nothing to another. */
let run = "";

/** Of a trace that is followed, the edition that questions are about. Ids mean nothing in another. */
export const shown = { edition: /** @type {number | null} */ (null) };

/**
 * @param {string} route
 * @param {Record<string, string | number | null>} query
 */
function address(route, query) {
  const given = Object.entries({ edition: shown.edition, ...query }).filter(([, value]) => value !== null);
  return `api/${route}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
async function send(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (options?.signal?.aborted) throw error;
    throw new Fatal("The server has stopped. Run “flightline view” again, then reload this page.");
  });
  const answering = response.headers.get("flightline-run") ?? run;
  if (run && answering !== run) throw new Fatal("The server was started anew. Reload this page.");
  run = answering;
  if (response.headers.has("flightline-grown")) dispatchEvent(new Event("grown"));
  if (response.ok) return response.json();
  const message = await response.text();
  throw response.status === GONE ? new Fatal(message) : new Error(message);
}

/** @type {(url: string, body: unknown) => Promise<any>} */
const post = (url, body) => send(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** @param {Range} range */
const whole = ({ from, to }) => ({ from: Math.max(0, Math.floor(from)), to: Math.max(1, Math.ceil(to)) });

export const api = {
  /** @returns {Promise<Status>} */
  status: () => send("api/status"),

  /** @type {(edition: number | null) => Promise<Trace>} */
  trace: (edition) => send(address("trace", { edition })),

  /** @type {(wish: Wish) => Promise<News>} */
  news: (wish) => post("api/live", wish),

  /** @type {(pid: number, action: Action) => Promise<ProcessStatus>} */
  act: (pid, action) => post("api/act", { pid, action }),

  /**
   * Times in the reply count from its `origin`.
   * @param {Range} range
   * @param {number} columns
   * @param {Lane[]} lanes
   * @param {string} search
   * @param {number | null} edition
   * @returns {Promise<ViewportReply & {origin: number}>}
   */
  async viewport(range, columns, lanes, search, edition) {
    const { from, to } = whole(range);
    const reply = await post(address("viewport", { edition }), { from, to, columns: Math.max(1, Math.round(columns)), lanes, search });
    return { ...reply, origin: from };
  },

  /** @type {(id: number) => Promise<Item>} */
  item: (id) => send(address("item", { id })),

  /** @type {(id: number, signal: AbortSignal) => Promise<TaskDetails>} */
  task: (id, signal) => send(address("task", { id }), { signal }),

  /** @type {(id: number, signal: AbortSignal) => Promise<Sampled | null>} */
  samples: (id, signal) => send(address("samples", { id }), { signal }),

  /** @type {(filter: string, edition: number | null) => Promise<number[]>} */
  threads: (filter, edition) => send(address("threads", { filter, edition })),

  /** @type {(id: number, to: Step, filter: string) => Promise<Item | null>} */
  step: (id, to, filter) => send(address("step", { id, step: to, filter })),

  /** @type {(id: number, scope: Scope) => Promise<Item | null>} */
  slowestCall: (id, { range, thread = null, filter = "" }) => send(address("slowest", { function: id, ...(range && whole(range)), thread, filter })),

  /** @type {(label: number, filter: string) => Promise<Item | null>} */
  firstMark: (label, filter) => send(address("first-mark", { label, filter })),

  /** @type {(id: number, signal: AbortSignal) => Promise<FrameCauses>} */
  causes: (id, signal) => send(address("causes", { id }), { signal }),

  /** @type {(id: number, signal: AbortSignal) => Promise<Links>} */
  links: (id, signal) => send(address("links", { id }), { signal }),

  /** @type {(text: string) => Promise<Matches>} */
  search: (text) => send(address("search", { text })),

  /** @type {(group: Group, signal: AbortSignal) => Promise<FunctionRow[]>} */
  groups: (group, signal) => send(address("groups", { group }), { signal }),

  /** @type {(range: Range, thread: number | null, group: Group | null, weight: Weight, signal: AbortSignal) => Promise<RangeReport>} */
  range: (range, thread, group, weight, signal) => send(address("range", { ...whole(range), thread, group, weight }), { signal }),

  /**
   * The address to download from, once the server has agreed to the range's size.
   * @type {(range: Range, thread: number | null, format: "perfetto" | "chrome") => Promise<string>}
   */
  async exportAddress(range, thread, format) {
    const query = { ...whole(range), thread, format };
    await send(address("export-check", query));
    return address("export", query);
  },
};
