// A range of time: its functions, its flame graph, and its download for other tools.

import { selectSlowestCall, zoomToSelection } from "../actions.js";
import { api } from "../api.js";
import { button, element, fill } from "../dom.js";
import { duration, moment } from "../format.js";
import { report } from "../notice.js";
import { select, state } from "../state.js";
import { threadName, threadsByProcess } from "../threads.js";
import { flameGraph } from "./flame.js";
import { header, heading, hint, load, title } from "./parts.js";
import { functionTable, groupChooser } from "./table.js";

/** @import { Range, Weight } from "../types.js" */

/** It holds for each range, until it is chosen again. */
let weight = /** @type {Weight} */ ("time");

/** @type {(choose: () => void) => HTMLElement | false} */
function weightChooser(choose) {
  const { hasSamples, hasAllocations } = state.trace;
  /** @type {[Weight, string, boolean][]} */
  const all = [
    ["time", "By time", true], ["traced-time", "By time, without samples", hasSamples],
    ["allocations", "By allocations", hasAllocations], ["allocated-bytes", "By bytes allocated", hasAllocations],
  ];
  const offered = all.filter(([, , isThere]) => isThere);
  const chooser = element("select", "", ...offered.map(([, text]) => element("option", "", text)));
  chooser.title = "What the flame graph is weighted by";
  chooser.ariaLabel = "Weight";
  chooser.selectedIndex = offered.findIndex(([each]) => each === weight);
  chooser.onchange = () => {
    [weight] = offered[chooser.selectedIndex];
    choose();
  };
  return offered.length > 1 && chooser;
}

/** @type {(range: Range, thread: number | null) => HTMLElement} */
function threadChooser(range, thread) {
  const { threads } = state.trace;
  const listed = [null, ...threadsByProcess().flat()];
  /** @param {number} index */
  const text = (index) => (threads[index].name ? `${threads[index].name} (${threads[index].tid})` : threadName(index));
  const chooser = element("select", "", ...listed.map((index) => element("option", "", index === null ? "All threads" : text(index))));
  chooser.ariaLabel = "Threads";
  chooser.selectedIndex = listed.indexOf(thread);
  chooser.onchange = () => select({ kind: "range", range, thread: listed[chooser.selectedIndex] });
  return chooser;
}

/** @type {(range: Range, thread: number | null, signal: AbortSignal) => HTMLElement[]} */
export function rangeView(range, thread, signal) {
  const table = element("section", "table");
  const flame = element("section", "");
  load(table, "Adding up the calls…", api.range(range, thread, state.group, weight, signal), (sums) => {
    if (!sums.functions.length) return fill(table, hint("No call lies in this range."));
    fill(table, functionTable(sums.functions, (id) => selectSlowestCall(id, { range, thread })),
      hint("A call or a task that the range cuts adds its time within the range, and is not counted."));
    fill(flame, heading("Flame graph"),
      sums.flame ? flameGraph(sums.flame, weight) : hint("There are too many different stacks to draw. Select less."), ...sums.omissions.map(hint));
  });
  /** @param {"perfetto" | "chrome"} format */
  const download = (format) => () => api.exportAddress(range, thread, format).then(
    (href) => Object.assign(element("a", ""), { href, download: "" }).click(), report);
  const length = range.to - range.from;
  const step = Math.max(1, length / 1000);
  return [
    header([title(`Range of ${duration(length)}`), element("small", "", `${moment(range.from, step)} to ${moment(range.to, step)}`)], [
      threadChooser(range, thread),
      groupChooser(),
      weightChooser(() => select({ kind: "range", range, thread })),
      button("Zoom", "Fit it in the view (F)", zoomToSelection),
      button("Download for Perfetto", "For ui.perfetto.dev", download("perfetto")),
      button("Download for Chrome", "Trace Event JSON, for chrome://tracing", download("chrome")),
    ]),
    element("div", "columns", table, flame),
  ];
}
