// A range of time: its functions, its flame graph, and its download for other tools.

import { selectSlowestCall, zoomToSelection } from "../actions.js";
import { api } from "../api.js";
import { button, element, fill } from "../dom.js";
import { duration, moment } from "../format.js";
import { threadName } from "../labels.js";
import { report } from "../notice.js";
import { select, state } from "../state.js";
import { flameGraph } from "./flame.js";
import { header, heading, hint, load, title } from "./parts.js";
import { functionTable } from "./table.js";

/** @import { Range } from "../types.js" */

/** @type {(range: Range, thread: number | null) => HTMLElement} */
function threadChooser(range, thread) {
  const chooser = element("select", "", element("option", "", "All threads"),
    ...state.trace.threads.map(({ tid }, index) => element("option", "", `${threadName(index)} (${tid})`)));
  chooser.ariaLabel = "Threads";
  chooser.selectedIndex = thread === null ? 0 : thread + 1;
  chooser.onchange = () => select({ kind: "range", range, thread: chooser.selectedIndex ? chooser.selectedIndex - 1 : null });
  return chooser;
}

/** @type {(range: Range, thread: number | null, signal: AbortSignal) => HTMLElement[]} */
export function rangeView(range, thread, signal) {
  const table = element("section", "table");
  const flame = element("section", "");
  load(table, "Adding up the calls…", api.range(range, thread, signal), (sums) => {
    if (!sums.functions.length) return fill(table, hint("No call lies in this range."));
    fill(table, functionTable(sums.functions, (id) => selectSlowestCall(id, range, thread)),
      hint("A call that the range cuts adds its time within the range, and is not counted."));
    fill(flame, heading("Flame graph"), sums.flame ? flameGraph(sums.flame) : hint("There are too many different stacks to draw. Select less."));
  });
  /** @param {"perfetto" | "chrome"} format */
  const download = (format) => () => api.exportAddress(range, thread, format).then(
    (href) => Object.assign(element("a", ""), { href, download: "" }).click(), report);
  const length = range.to - range.from;
  const step = Math.max(1, length / 1000);
  return [
    header([title(`Range of ${duration(length)}`), element("small", "", `${moment(range.from, step)} to ${moment(range.to, step)}`)], [
      threadChooser(range, thread),
      button("Zoom", "Fit it in the view (F)", zoomToSelection),
      button("Download for Perfetto", "For ui.perfetto.dev", download("perfetto")),
      button("Download for Chrome", "Trace Event JSON, for chrome://tracing", download("chrome")),
    ]),
    element("div", "columns", table, flame),
  ];
}
