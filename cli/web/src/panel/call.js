// One call, or one poll of a task.

import { step, zoomToSelection } from "../actions.js";
import { api } from "../api.js";
import { button, element, fill } from "../dom.js";
import { counted, duration, moment } from "../format.js";
import { state } from "../state.js";
import { placeOf } from "../threads.js";
import { histogram } from "./histogram.js";
import { allocationFacts, sampledCallees } from "./inside.js";
import {
  calleeWarning, facts, functionName, functionTitle, header, heading, hint, isWhole, load, offCpuFacts, partOf, values, wholeName,
} from "./parts.js";
import { waitsSection } from "./waits.js";
import { taskFacts } from "./task.js";

/** @import { Call } from "../types.js" */

/** @param {Call} call */
function context({ arguments: given, properties, moreProperties, stack, depth, poll }) {
  return element("section", "",
    ...values(poll ? [] : given, properties, moreProperties),
    heading("Called from"),
    stack.length ? element("ul", "stack", ...stack.map((caller) => element("li", "", functionName(caller, false)))) : hint("No traced function."),
    depth > stack.length && hint(`And ${counted(depth - stack.length, "more call")}; U goes up through them all.`));
}

/** @type {(poll: Call, signal: AbortSignal) => HTMLElement} */
function itsTask(poll, signal) {
  const about = element("div", "");
  load(about, "Reading its polls…", api.task(poll.id, signal), (task) => fill(about, facts(taskFacts(task)), ...values(task.arguments, [], false)));
  return element("section", "", heading("Its task"), about);
}

/** @type {(call: Call, signal: AbortSignal) => HTMLElement} */
function itsSamples(call, signal) {
  const place = element("section", "samples");
  load(place, "Reading its samples…", api.samples(call.id, signal), (sampled) => fill(place, ...sampledCallees(sampled)));
  return place;
}

/** @type {(call: Call, signal: AbortSignal) => HTMLElement[]} */
export function callView(call, signal) {
  const { poll } = call;
  const known = isWhole(call);
  return [
    header([...functionTitle(call), calleeWarning(call)], [
      poll && button("Task", "The whole task (})", () => step("task")),
      poll && button("First poll", "The task’s first poll in the trace ({)", () => step("first-poll")),
      poll && button("Previous poll", "The task’s previous poll ([)", () => step("previous-poll")),
      poll && button("Next poll", "The task’s next poll (])", () => step("next-poll")),
      button("Previous", "The previous call of this function (P)", () => step("previous")),
      button("Next", "The next call of this function (N)", () => step("next")),
      button("Slowest", `The slowest ${poll ? "task" : "call"} of this function (M)`, () => step("slowest")),
      call.depth > 0 && button("Caller", "The call around this one (U)", () => step("caller")),
      button("Zoom", "Fit it in the view (F)", zoomToSelection),
    ]),
    element("div", "columns",
      element("section", "", heading(poll ? "Poll" : "Call"), facts([
        ["Duration", known ? duration(call.duration) : `unknown; ${duration(call.duration)} of it is in the trace`],
        ["Self time", call.self !== null && partOf(call.self, call.duration)],
        ...offCpuFacts(call.offCpu, call.duration),
        ...allocationFacts(call.allocated),
        ["Start", call.clipped ? `before ${moment(call.start)}` : moment(call.start)],
        ["Thread", placeOf(call.thread)],
        ["Source", call.source],
        ["Call site", call.site],
        wholeName(call.name),
      ])),
      waitsSection(call),
      state.trace.hasSamples && itsSamples(call, signal),
      poll && itsTask(call, signal),
      context(call),
      histogram(call.distribution, poll ? "poll" : "call", known ? call.duration : null)),
  ];
}
