// One task: an asynchronous call from its first poll to its end.

import { step, zoomToSelection } from "../actions.js";
import { api } from "../api.js";
import { button, element, fill } from "../dom.js";
import { counted, duration, moment, number } from "../format.js";
import { state } from "../state.js";
import { placeOf } from "../threads.js";
import { histogram } from "./histogram.js";
import { allocationFacts, sampledCallees } from "./inside.js";
import { facts, functionTitle, header, heading, isWhole, load, partOf, values, wholeName } from "./parts.js";
import { waitsSection } from "./waits.js";

/** @import { Fact } from "./parts.js" */
/** @import { Task, TaskDetails } from "../types.js" */

/** @type {(task: TaskDetails) => Fact[]} */
export function taskFacts({ id, wall, whole, clipped, busy, polls, outcome, place }) {
  return [
    ["Poll", place !== null && `${number(place)} of ${number(polls)}${clipped ? " in the trace" : ""}`],
    ["Wall time", `${whole ? "" : "at least "}${duration(wall)}`],
    ["Busy", `${duration(busy)} in ${counted(polls, "poll")}`],
    ["Outcome", outcome],
    ["Task id", id],
  ];
}

/** @type {(task: Task, signal: AbortSignal) => HTMLElement[]} */
export function taskView(task, signal) {
  const [about, given, samples] = [element("div", ""), element("section", ""), element("section", "samples")];
  load(about, "Reading its polls…", api.task(task.id, signal), (details) => {
    fill(about, facts([
      ...taskFacts(details),
      ["Self time", details.self !== null && partOf(details.self, details.wall)],
      ...allocationFacts(details.allocated),
      ["Start", task.clipped ? `before ${moment(task.start)}` : moment(task.start)],
      ["First polled on", placeOf(task.thread)],
      ["Source", task.source],
      wholeName(task.name),
    ]));
    fill(given, ...values(details.arguments, details.properties, details.moreValues));
    if (details.sampled) fill(samples, ...sampledCallees(details.sampled));
    samples.hidden = !details.sampled;
    given.hidden = !given.childElementCount;
  });
  return [
    header(functionTitle(task), [
      button("First poll", "The task’s first poll in the trace ({)", () => step("first-poll")),
      button("Previous", "The previous task of this function (P)", () => step("previous")),
      button("Next", "The next task of this function (N)", () => step("next")),
      button("Slowest", "The task of this function with the longest wall time (M)", () => step("slowest")),
      button("Zoom", "Fit it in the view (F)", zoomToSelection),
    ]),
    element("div", "columns",
      element("section", "", heading("Task"), about),
      waitsSection(task),
      state.trace.hasSamples && samples,
      given,
      histogram(task.distribution, "task", isWhole(task) ? task.duration : null)),
  ];
}
