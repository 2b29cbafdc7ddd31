// Keeps the spans of the rows on screen, and nothing else, so the tab's memory does not grow with the trace.

import { api, shown } from "./api.js";
import { keyOf } from "./layout.js";
import { report } from "./notice.js";

/** @import { LaneData } from "./spans.js" */
/** @import { Lane, Range } from "./types.js" */
/** @typedef {{range: Range, columns: number, lanes: Lane[], search: string}} Wanted */

/** The server's limits for one request. */
const MAX_COLUMNS = 4096;
const MAX_LANES = 512;
const MAX_CELLS = 400_000;

export class Loader {
  /** @type {Map<string, LaneData>} */
  #lanes = new Map();
  /** @type {Wanted & {edition: number | null} | null} */
  #next = null;
  /** It ends when all that was wanted is there. */
  loading = Promise.resolve();
  #asked = "";
  #loaded;
  busy = false;

  /** @param {() => void} loaded */
  constructor(loaded) {
    this.#loaded = loaded;
  }

  /** @param {Lane} lane */
  get(lane) {
    return this.#lanes.get(keyOf(lane));
  }

  /**
   * One request is under way at a time, and only the latest wish waits behind it.
   * @param {Wanted} wanted
   */
  want(wanted) {
    const next = { ...wanted, edition: shown.edition };
    const asked = JSON.stringify(next);
    if (asked === this.#asked) return;
    this.#asked = asked;
    this.#next = next;
    if (!this.busy) this.loading = this.#load();
  }

  async #load() {
    this.busy = true;
    while (this.#next) {
      const { range, columns, search, edition } = this.#next;
      const lanes = this.#next.lanes.slice(0, MAX_LANES);
      this.#next = null;
      try {
        const allowed = Math.min(columns, MAX_COLUMNS, Math.floor(MAX_CELLS / lanes.length));
        const { origin, labels, lanes: lists, found } = await api.viewport(range, allowed, lanes, search, edition);
        this.#lanes = new Map(lanes.map((lane, index) => [keyOf(lane), { origin, labels, numbers: lists[index], found: found[index] }]));
      } catch (error) {
        report(/** @type {Error} */ (error));
      }
      this.busy = this.#next !== null;
      this.#loaded();
    }
  }
}
