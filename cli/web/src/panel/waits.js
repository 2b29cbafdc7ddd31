// What a frame, a task or a call waited for.

import { selectItem } from "../actions.js";
import { clickable, element, fill } from "../dom.js";
import { counted, duration } from "../format.js";
import { HOW_TEXTS, linksOf } from "../links.js";
import { state } from "../state.js";
import { facts, functionName, heading, hint, load, meter, partOf } from "./parts.js";

/** @import { Item, WaitedFor } from "../types.js" */

/** @type {(wait: WaitedFor, whole: number) => HTMLElement} */
function waitRow({ name, duration: ns, how, arguments: given, item }, whole) {
  const text = [...given.map(([term, value]) => `${term} = ${value}`), HOW_TEXTS[how]].join(", ");
  const remark = Object.assign(element("small", "", text), { title: text });
  const row = element("tr", "",
    element("td", "", name === null ? element("div", "function", "unknown", remark) : functionName(name, false, remark)),
    element("td", "", duration(ns)),
    element("td", "", meter(ns / whole)));
  return item === null ? row : clickable(row, () => selectItem(item, "reveal"));
}

/**
 * It is empty if there is nothing to say.
 * @param {Item} item
 */
export function waits(item) {
  const [place, whole] = [element("div", "waits"), item.end - item.start];
  if (!state.trace.hasLinks) return place;
  load(place, "Following its links…", linksOf(item), ({ queued, waitedFor, moreLinks }) => fill(place,
    (queued !== null || waitedFor.length > 0) && heading("Waited for"),
    waitedFor.length > 0 && element("table", "", element("tbody", "", ...waitedFor.map((wait) => waitRow(wait, whole)))),
    queued !== null && facts([["Queued", partOf(queued, whole)]]),
    moreLinks > 0 && hint(`The timeline leaves out its first ${counted(moreLinks, "link")}.`)));
  return place;
}

/** @param {Item} item */
export const waitsSection = (item) => state.trace.hasLinks && element("section", "wide", waits(item));
