// The trace as a whole, and the items that need no view of their own.

import { selectItem, selectSlowestCall, step, zoomToSelection } from "../actions.js";
import { api, shown } from "../api.js";
import { button, clickable, element, fill, swatch } from "../dom.js";
import { duration, moment, number } from "../format.js";
import { state } from "../state.js";
import { theme } from "../theme.js";
import { placeOf } from "../threads.js";
import { facts, header, heading, hint, load, title } from "./parts.js";
import { functionTable, groupChooser } from "./table.js";

/** @import { FrameSeries, FunctionRow, Interval, Mark } from "../types.js" */

function legend() {
  const states = /** @type {const} */ (["running", "preempted", "blocked"]);
  return element("div", "function", ...states.flatMap((name) => [swatch(theme[name]), element("small", "", name)]));
}

/**
 * In a snapshot, the frame that held up the others has often not ended.
 * @param {FrameSeries} series
 */
function openFrames({ name, open, openTotal }) {
  if (!openTotal) return [];
  const rows = open.map(({ id, thread, start, duration: length }) => clickable(element("tr", "",
    element("td", "", placeOf(thread)),
    element("td", "", moment(start, 1000)),
    element("td", "", `at least ${duration(length)}`)), () => selectItem(id, "zoom")));
  const head = element("tr", "", element("th", "", "Thread"), element("th", "", "Start"), element("th", "", "Duration"));
  return [
    heading(`Still open, and in no figure: ${name}`),
    element("table", "open-frames", element("thead", "", head), element("tbody", "", ...rows)),
    openTotal > rows.length && hint(`These are the longest ${rows.length} of ${number(openTotal)}. The others are not drawn.`),
  ];
}

/** @param {AbortSignal} signal */
function wholeTable(signal) {
  const table = element("section", "table wide");
  /** @param {FunctionRow[]} rows */
  const show = (rows) => fill(table, rows.length ? functionTable(rows, (id) => selectSlowestCall(id, {})) : hint("The trace holds no calls."));
  if (state.group) load(table, "Adding up the calls…", api.groups(state.group, signal), show);
  else show(state.trace.functions);
  return table;
}

/** @param {AbortSignal} signal */
export function traceView(signal) {
  const { files, start, duration: end, events, droppedCalls, threads, warnings, notes, frames } = state.trace;
  return [
    header(
      [
        title(shown.edition === null ? "Whole trace" : "The calls that are loaded"),
        element("small", "name", "Click a call or a frame, or drag along the time axis. Press ? for the keys."),
      ],
      [threads.some((thread) => thread.offCpu) && legend(), groupChooser()],
    ),
    element("div", "columns",
      element("section", "",
        ...(warnings.length ? [heading("Warnings"), ...warnings.map((text) => element("p", "problem", text))] : []),
        ...frames.flatMap(openFrames),
        heading("Trace"),
        facts([
          [files.length > 1 ? "Files" : "File", files.join("\n")],
          ["Duration", duration(end - start)],
          ["Events", number(events)],
          ["Dropped calls", droppedCalls !== null && number(droppedCalls)],
          ["Threads", number(threads.length)],
        ]),
        ...notes.map(hint)),
      wholeTable(signal)),
  ];
}

/** @param {Mark | Interval} item */
export function instantView(item) {
  const thread = /** @type {[string, string]} */ (["Thread", placeOf(item.thread)]);
  if (item.kind === "interval") {
    return [
      header([title(item.name.replace(/^./, (first) => first.toUpperCase()))], [button("Zoom", "Fit it in the view (F)", zoomToSelection)]),
      element("div", "columns", element("section", "", facts([
        ["Duration", item.duration ? duration(item.duration) : "unknown"], ["Start", moment(item.start)], thread, ...item.facts,
      ]))),
    ];
  }
  return [
    header([swatch(theme.mark), title(item.name)], [
      button("Previous", "The previous mark with this text (P)", () => step("previous")),
      button("Next", "The next mark with this text (N)", () => step("next")),
    ]),
    element("div", "columns", element("section", "", heading("Mark"), facts([["Text", item.name], ["Time", moment(item.start)], thread]))),
  ];
}
