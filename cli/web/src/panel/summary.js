// The trace as a whole, and the items that need no view of their own.

import { selectSlowestCall, step, zoomToSelection } from "../actions.js";
import { button, element, swatch } from "../dom.js";
import { duration, moment, number } from "../format.js";
import { threadName } from "../labels.js";
import { state } from "../state.js";
import { theme } from "../theme.js";
import { facts, header, heading, hint, title } from "./parts.js";
import { functionTable } from "./table.js";

/** @import { Mark, Interval } from "../types.js" */

function legend() {
  const states = /** @type {const} */ (["running", "preempted", "blocked"]);
  return element("div", "function", ...states.flatMap((name) => [swatch(theme[name]), element("small", "", name)]));
}

export function traceView() {
  const { files, duration: length, events, droppedCalls, threads, warnings, notes, functions } = state.trace;
  return [
    header(
      [title("Whole trace"), element("small", "name", "Click a call or a frame, or drag along the time axis. Press ? for the keys.")],
      [threads.some((thread) => thread.offCpu) && legend()],
    ),
    element("div", "columns",
      element("section", "",
        ...(warnings.length ? [heading("Warnings"), ...warnings.map((text) => element("p", "problem", text))] : []),
        heading("Trace"),
        facts([
          [files.length > 1 ? "Files" : "File", files.join("\n")],
          ["Duration", duration(length)],
          ["Events", number(events)],
          ["Dropped calls", droppedCalls !== null && number(droppedCalls)],
          ["Threads", number(threads.length)],
        ]),
        ...notes.map(hint)),
      element("section", "table wide", functions.length ? functionTable(functions, selectSlowestCall) : hint("The trace holds no calls."))),
  ];
}

/** @param {Mark | Interval} item */
export function instantView(item) {
  const thread = /** @type {[string, string]} */ (["Thread", threadName(item.thread)]);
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
