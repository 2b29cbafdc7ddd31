// Pieces that several views share.

import { Fatal } from "../api.js";
import { element, fill, qualifiedName, swatch } from "../dom.js";
import { duration, percent } from "../format.js";
import { report, sentence } from "../notice.js";
import { colorOf } from "../theme.js";

/** @import { Child } from "../dom.js" */
/** @import { Call, Item, Pairs, Task, TimeSplit } from "../types.js" */
/** @typedef {[string, string | false | null]} Fact A fact without a value is left out. */

const PARTIAL = "This function was not recorded throughout, so some of its calls are missing.";
/** A title may have no room for a longer name. */
const LONG_NAME = 48;

/** @type {(title: Child[], actions: Child[]) => HTMLElement} */
export const header = (title, actions) => element("header", "", ...title, element("div", "actions", ...actions));

/** @param {string} text */
export const title = (text) => Object.assign(element("h2", "name", text), { title: text });

/** @param {string} text */
export const heading = (text) => element("h3", "", text);

/** @param {string} text */
export const hint = (text) => element("p", "hint", text);

/** @type {(text: string, why: string) => HTMLElement} */
export const warning = (text, why) => Object.assign(element("span", "badge warning", text), { title: why });

/** What stands for two of the warnings in a crowded table, as in the command's tables. */
export const MARKS = { "partial": "*", "includes partial": "†" };

/** @type {(text: keyof typeof MARKS, why: string) => HTMLElement} */
function markedWarning(text, why) {
  const badge = warning(text, why);
  badge.dataset.mark = MARKS[text];
  return badge;
}

/** @param {Fact[]} pairs */
export const facts = (pairs) =>
  element("dl", "", ...pairs.flatMap(([term, value]) => (typeof value === "string" ? [element("dt", "", term), element("dd", "", value)] : [])));

/** @type {(text: string, partial: boolean, ...notes: Child[]) => HTMLElement} */
export const functionName = (text, partial, ...notes) =>
  element("div", "function", swatch(colorOf(text)), qualifiedName(text), ...notes, partial && markedWarning("partial", PARTIAL));

/** @param {{partialCallees: string | null}} caller */
export const calleeWarning = ({ partialCallees }) =>
  partialCallees !== null && markedWarning("includes partial", `Its self time may include the missing calls of ${partialCallees}.`);

/** @param {Item} item */
export const isWhole = ({ clipped, open, abandoned }) => !clipped && !open && !abandoned;

/** @type {(item: Item) => Child[]} */
export const endWarnings = ({ clipped, open, abandoned }) => [
  clipped && warning("clipped", "It began before what the trace covers."),
  open && warning("open", "It was not over when the trace ended."),
  abandoned && warning("abandoned", "Its true end was not recorded."),
];

/** @type {(item: Call | Task) => Child[]} */
export const functionTitle = (item) =>
  [swatch(colorOf(item.name)), element("h2", "", qualifiedName(item.name)), ...endWarnings(item), item.partial && warning("partial", PARTIAL)];

/** @type {(name: string) => Fact} */
export const wholeName = (name) => ["Name", name.length > LONG_NAME && name];

/** @type {(given: Pairs, properties: Pairs, hasMore: boolean) => Child[]} */
export const values = (given, properties, hasMore) => [
  ...(given.length ? [heading("Arguments"), facts(given)] : []),
  ...(properties.length ? [heading("Properties"), facts(properties)] : []),
  hasMore && hint("It may have more arguments or properties than these; “flightline dump” lists them all."),
];

/** @param {number} share */
export function meter(share) {
  const filled = element("div", "");
  filled.style.width = `${Math.min(1, share || 0) * 100}%`;
  return element("div", "meter", filled);
}

/** @type {(ns: number, whole: number) => string} */
export const partOf = (ns, whole) => (whole ? `${duration(ns)} (${percent(ns / whole)})` : duration(ns));

/** @type {(offCpu: TimeSplit | null, whole: number) => Fact[]} */
export function offCpuFacts(offCpu, whole) {
  if (!offCpu) return [];
  const { running_ns: running, preempted_ns: preempted, blocked_ns: blocked, unknown_ns: unknown } = offCpu;
  return [
    ["Running", partOf(running, whole)],
    ["Preempted", preempted > 0 && partOf(preempted, whole)],
    ["Blocked", blocked > 0 && partOf(blocked, whole)],
    ["Not known", unknown > 0 && partOf(unknown, whole)],
  ];
}

/**
 * Shows in `place` that something is loading, and then the error if it fails.
 * @template Reply
 * @param {HTMLElement} place
 * @param {string} waiting
 * @param {Promise<Reply>} request
 * @param {(reply: Reply) => void} show
 */
export function load(place, waiting, request, show) {
  fill(place, hint(waiting));
  request.then(show, (error) => {
    if (error instanceof Fatal) report(error);
    else fill(place, hint(sentence(error)));
  });
}
