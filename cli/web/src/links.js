// The wakes, the flows and the critical path of the selected item. The timeline, the panel and the keys share one request.

import { api } from "./api.js";
import { changed, on, selectedItem, state } from "./state.js";

/** @import { How, Item, Links } from "./types.js" */

/** @type {Record<How, string>} */
export const HOW_TEXTS = {
  "own": "its own work",
  "queued": "ready, but not polled",
  "running": "running",
  "holding-thread": "held the thread",
  "awaiting": "awaited a timer, I/O or untraced work",
  "unknown": "the trace does not say",
};

/** @type {{id: number, reply: Promise<Links>, request: AbortController} | null} */
let latest = null;
on(["trace"], () => (latest = null));

/** @param {Item} item */
export function linksOf({ id }) {
  if (latest?.id !== id) {
    latest?.request.abort();
    const request = new AbortController();
    latest = { id, reply: api.links(id, request.signal), request };
  }
  return latest.reply;
}

/**
 * The call that led to `item` last, or that it led to first. A frame leads back to what it waited for longest.
 * @type {(item: Item, direction: "back" | "forward") => Promise<number | null>}
 */
export async function linkedCall(item, direction) {
  const { links, waitedFor } = await linksOf(item);
  if (direction === "forward") return links.find(({ leaves, arrives, to }) => leaves && !arrives && to.item !== null)?.to.item ?? null;
  const awaited = item.kind === "frame" ? waitedFor.find((wait) => wait.item !== null)?.item : null;
  return awaited ?? links.findLast(({ leaves, arrives, from }) => arrives && !leaves && from.item !== null)?.from.item ?? null;
}

export function startLinks() {
  /** @param {Links | null} links */
  const show = (links) => {
    state.links = links;
    changed("links");
  };
  on(["selection"], () => {
    const item = selectedItem();
    show(null);
    // The panel waits for the same reply, and shows its error.
    if (item && state.trace.hasLinks) linksOf(item).then((links) => selectedItem() === item && show(links), () => {});
  });
}
