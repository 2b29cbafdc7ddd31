// One call.

import { step, zoomToSelection } from "../actions.js";
import { button, element, swatch } from "../dom.js";
import { duration, moment } from "../format.js";
import { threadName } from "../labels.js";
import { colorOf } from "../theme.js";
import { histogram } from "./histogram.js";
import { facts, functionName, header, heading, hint, offCpuFacts, PARTIAL, partOf, title, warning } from "./parts.js";

/** @import { Call } from "../types.js" */

/** @param {Call} call */
function context({ arguments: given, properties, moreProperties, stack }) {
  return element("section", "",
    ...(given.length ? [heading("Arguments"), facts(given)] : []),
    ...(properties.length ? [heading("Properties"), facts(properties)] : []),
    moreProperties && hint("It may have more properties than these; “flightline dump” lists them all."),
    heading("Called from"),
    stack.length ? element("ul", "stack", ...stack.map((caller) => element("li", "", functionName(caller, false)))) : hint("No traced function."));
}

/** @param {Call} call */
export function callView(call) {
  const { task } = call;
  const known = !call.clipped && !call.open && !call.abandoned;
  return [
    header([
      swatch(colorOf(call.name)),
      title(call.name),
      call.clipped && warning("clipped", "It began before the trace."),
      call.open && warning("open", "It had not returned when the trace ended."),
      call.abandoned && warning("abandoned", "Its true end was not recorded."),
      call.partial && warning("partial", PARTIAL),
    ], [
      task && button("Previous poll", "The task’s previous poll ([)", () => step("previous-poll")),
      task && button("Next poll", "The task’s next poll (])", () => step("next-poll")),
      button("Previous", "The previous call of this function (P)", () => step("previous")),
      button("Next", "The next call of this function (N)", () => step("next")),
      button("Slowest", "The slowest call of this function (M)", () => step("slowest")),
      call.depth > 0 && button("Caller", "The call around this one (U)", () => step("caller")),
      button("Zoom", "Fit it in the view (F)", zoomToSelection),
    ]),
    element("div", "columns",
      element("section", "", heading(task ? "Poll" : "Call"), facts([
        ["Duration", known ? duration(call.duration) : `unknown; ${duration(call.duration)} of it is in the trace`],
        ["Self time", call.self !== null && partOf(call.self, call.duration)],
        ...offCpuFacts(call.offCpu, call.duration),
        ["Start", call.clipped ? `before ${moment(call.start)}` : moment(call.start)],
        ["Thread", threadName(call.thread)],
        ["Task", task && [task.id, task.first && "first poll", task.outcome].filter(Boolean).join(", ")],
        ["Source", call.source],
        ["Call site", call.site],
      ])),
      context(call),
      histogram(call.distribution, task ? "poll" : "call", known ? call.duration : null)),
  ];
}
