// One frame, and what made it slow.

import { selectItem, step } from "../actions.js";
import { api } from "../api.js";
import { button, clickable, element, fill } from "../dom.js";
import { duration, moment, number } from "../format.js";
import { isSlow } from "../paint.js";
import { select, state } from "../state.js";
import { placeOf, processName, threadName } from "../threads.js";
import { histogram } from "./histogram.js";
import { allocationFacts, sampledRow } from "./inside.js";
import { endWarnings, facts, functionName, header, heading, hint, isWhole, load, meter, offCpuFacts, title, warning } from "./parts.js";
import { waits } from "./waits.js";

/** @import { Child } from "../dom.js" */
/** @import { Fact } from "./parts.js" */
/** @import { Cause, Frame, FrameCauses } from "../types.js" */

/** Beside the greatest cause, what is below this share of it is noise. */
const LEAST_SHARE = 0.001;

/** @type {(frame: Frame, cause: Cause) => HTMLElement | false} */
function remark(frame, { thread, moreThreads, awaiting }) {
  const { threads } = state.trace;
  // The process comes first, where a lack of room does not cut it.
  const process = thread !== null && threads[thread].process !== threads[frame.thread].process ? `in ${processName(threads[thread].process)} ` : "";
  const place = thread !== null && `${process}on thread ${threadName(thread)}${moreThreads ? ` and ${number(moreThreads)} more` : ""}`;
  const text = [place, awaiting > 0 && `awaiting ${duration(awaiting)}`].filter(Boolean).join(", ");
  return text !== "" && Object.assign(element("small", "", text), { title: text });
}

/** @type {(frame: Frame, title: string, causes: Cause[], greatest: number) => Child} */
function causeTable(frame, title, causes, greatest) {
  const rows = causes.flatMap((cause) => {
    const { item } = cause;
    const row = element("tr", "",
      element("td", "", functionName(cause.name, cause.partial, remark(frame, cause))),
      element("td", "", cause.function !== null && duration(cause.self)),
      element("td", "", `+${duration(cause.excess)}`),
      element("td", "", meter(cause.excess / greatest)));
    const below = (cause.sampled?.callees ?? []).map((callee) => sampledRow(callee, 2, element("td", ""), element("td", "")));
    return [item === null ? row : clickable(row, () => selectItem(item, "reveal")), ...below];
  });
  const head = element("tr", "", ...[title, "Self", "Excess"].map((text) => element("th", "", text)), element("th", "share"));
  if (!rows.length) return null;
  return element("table", causes[0].thread === null ? "causes" : "meanwhile", element("thead", "", head), element("tbody", "", ...rows));
}

/**
 * The frame's own causes, and apart from them the work that only overlapped it.
 * @type {(frame: Frame, causes: Cause[]) => Child[]}
 */
function causeTables(frame, causes) {
  const own = causes.filter(({ thread }) => thread === null);
  const least = (own.at(0)?.excess ?? 0) * LEAST_SHARE;
  const shown = causes.filter(({ excess }) => excess >= least);
  const greatest = Math.max(...causes.map(({ excess }) => excess));
  return [
    causeTable(frame, "Its own time, above the usual", shown.filter((cause) => own.includes(cause)), greatest)
      || hint("No function took more than its usual time for this frame."),
    causeTable(frame, "Meanwhile, which may or may not have held it up", shown.filter((cause) => !own.includes(cause)), greatest),
    shown.length < causes.length && hint(`And ${number(causes.length - shown.length)} more, each under 0.1% of the first.`),
  ];
}

/** @param {FrameCauses["calls"][number]} call */
const callFacts = (call) => [functionName(call.name, false), facts(call.arguments)];

/** @type {(frame: Frame, signal: AbortSignal) => HTMLElement[]} */
export function frameView(frame, signal) {
  const series = state.trace.frames[frame.series];
  const range = { from: frame.start, to: frame.end };
  /** @type {Fact[]} */
  const known = [
    ["Duration", `${frame.open ? "at least " : ""}${duration(frame.duration)}`],
    ["Against median", !frame.open && series.p50 > 0 && `${(frame.duration / series.p50).toFixed(1)} ×`],
    frame.clipped ? ["End", moment(frame.end)] : ["Start", moment(frame.start)],
    ["Thread", placeOf(frame.thread)],
  ];
  const name = title(frame.name);
  const about = element("section", "", heading("Frame"), facts(known));
  const found = element("div", "");
  load(found, "Comparing it with the other frames…", api.causes(frame.id, signal), (answer) => {
    const { index, calls, causes, offCpu, counters, allocated, usualAllocated } = answer;
    if (index !== null) name.textContent = `${frame.name} ${number(index)}`;
    const counts = Object.entries(counters).map(([counter, count]) => /** @type {Fact} */ ([counter, number(count)]));
    fill(about, heading("Frame"), facts([...known, ...offCpuFacts(offCpu, frame.duration), ...allocationFacts(allocated, usualAllocated), ...counts]),
      calls.length > 0 && heading("Arguments"), ...calls.flatMap(callFacts));
    fill(found, ...causeTables(frame, causes));
  });
  return [
    header([name, ...endWarnings(frame), isSlow(series, frame.duration) && warning("slow", "Over one and a half times the median.")], [
      button("Previous", "The previous frame (P)", () => step("previous")),
      button("Next", "The next frame (N)", () => step("next")),
      button("Slowest", "The slowest frame (M)", () => step("slowest")),
      button("Flame graph", "Select its time as a range (R)", () => select({ kind: "range", range, thread: null })),
    ]),
    element("div", "columns",
      about,
      element("section", "wide", waits(frame), heading("Causes"), found),
      histogram(frame.distribution, "frame", isWhole(frame) ? frame.duration : null)),
  ];
}
