// One frame, and what made it slow.

import { selectSlowestCall, step } from "../actions.js";
import { api } from "../api.js";
import { button, element, fill } from "../dom.js";
import { duration, moment, number } from "../format.js";
import { isSlow } from "../paint.js";
import { select, state } from "../state.js";
import { histogram } from "./histogram.js";
import { facts, functionName, header, heading, hint, load, meter, offCpuFacts, title, warning } from "./parts.js";

/** @import { Fact } from "./parts.js" */
/** @import { Frame, FrameCauses, Range } from "../types.js" */

/** @param {FrameCauses["causes"][number]} cause */
function remark({ thread, moreThreads, awaiting }) {
  const other = thread !== null && state.trace.threads[thread];
  const place = other && `on thread ${other.name || other.tid}${moreThreads ? ` and ${number(moreThreads)} more` : ""}`;
  const text = [place, awaiting > 0 && `awaiting ${duration(awaiting)}`].filter(Boolean).join(", ");
  return text !== "" && element("small", "", text);
}

/** @type {(causes: FrameCauses["causes"], range: Range) => HTMLElement} */
function causeTable(causes, range) {
  const greatest = causes[0].excess;
  const rows = causes.filter(({ excess }) => excess >= greatest / 1000).map((cause) => Object.assign(element("tr", "",
    element("td", "", functionName(cause.name, cause.partial, remark(cause))),
    element("td", "", `+${duration(cause.excess)}`),
    element("td", "", meter(cause.excess / greatest))), { onclick: () => cause.function !== null && selectSlowestCall(cause.function, range) }));
  const head = element("tr", "", element("th", "", "Self time or awaiting, above the usual"), element("th", "", "Excess"), element("th", "share"));
  return element("table", "causes", element("thead", "", head), element("tbody", "", ...rows));
}

/** @type {(frame: Frame, signal: AbortSignal) => HTMLElement[]} */
export function frameView(frame, signal) {
  const series = state.trace.frames[frame.series];
  const range = { from: frame.start, to: frame.start + frame.duration };
  /** @type {Fact[]} */
  const known = [
    ["Duration", duration(frame.duration)],
    ["Against median", series.p50 > 0 && `${(frame.duration / series.p50).toFixed(1)} ×`],
    ["Start", moment(frame.start)],
  ];
  const name = title(frame.name);
  const about = element("section", "", heading("Frame"), facts(known));
  const found = element("div", "");
  load(found, "Comparing it with the other frames…", api.causes(frame.id, signal), ({ index, causes, offCpu, counters }) => {
    name.textContent = `${frame.name} ${number(index)}`;
    const counts = Object.entries(counters).map(([counter, count]) => /** @type {Fact} */ ([counter, number(count)]));
    fill(about, heading("Frame"), facts([...known, ...offCpuFacts(offCpu, frame.duration), ...counts]));
    fill(found, causes.length ? causeTable(causes, range) : hint("No function took more than its usual time in this frame."));
  });
  return [
    header([name, isSlow(series, frame.duration) && warning("slow", "Over one and a half times the median.")], [
      button("Previous", "The previous frame (P)", () => step("previous")),
      button("Next", "The next frame (N)", () => step("next")),
      button("Slowest", "The slowest frame (M)", () => step("slowest")),
      button("Flame graph", "Select its time as a range (R)", () => select({ kind: "range", range, thread: null })),
    ]),
    element("div", "columns", about, element("section", "wide", heading("Causes"), found), histogram(frame.distribution, "frame", frame.duration)),
  ];
}
