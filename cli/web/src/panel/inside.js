// What happened inside a call or a frame: its sampled callees, and its allocations.

import { element } from "../dom.js";
import { counted, duration, number, size } from "../format.js";
import { functionName, heading, hint } from "./parts.js";

/** @import { Child } from "../dom.js" */
/** @import { Fact } from "./parts.js" */
/** @import { Allocated, Sampled, SampledCallee } from "../types.js" */

/** As in the command, which leaves out the callees that have fewer. */
const FEWEST_SAMPLES = 5;
const ESTIMATE = "An estimate from samples. No call of this function is in the trace here.";

/** @param {number} ns */
export const estimate = (ns) => `≈ ${duration(ns)}`;

/** @type {(made: Allocated | null, usual?: Allocated | null) => Fact[]} */
export const allocationFacts = (made, usual = null) => (made ? [
  ["Allocations", `${number(made.allocations)}${usual ? `, usually ${number(usual.allocations)}` : ""}`],
  ["Allocated", `${size(made.allocated_bytes)}${usual ? `, usually ${size(usual.allocated_bytes)}` : ""}`],
] : []);

/**
 * A row whose name stands `indent` levels in, and whose estimate has `more` cells after it.
 * @type {(callee: SampledCallee, indent: number, ...more: HTMLElement[]) => HTMLElement}
 */
export function sampledRow({ name, depth, samples, total_ns: total, usual_ns: usual }, indent, ...more) {
  const usually = usual === undefined ? "" : `, usually ${usual ? estimate(usual) : "none"}`;
  const place = element("td", "", functionName(name, false, element("small", "", `${counted(samples, "sample")}${usually}`)));
  place.style.paddingLeft = `${Math.min(depth + indent, 12)}em`;
  return Object.assign(element("tr", "sampled", place, element("td", "", estimate(total)), ...more), { title: ESTIMATE });
}

/** @type {(sampled: Sampled | null) => Child[]} */
export function sampledCallees(sampled) {
  const { samples = 0, own_samples: own = 0, callees = [] } = sampled ?? {};
  const verdict = callees.length || own >= FEWEST_SAMPLES ? `${number(own)} in its own code` : "too few to name a function";
  return [
    heading("In its self time"),
    callees.length > 0 && element("table", "", element("tbody", "", ...callees.map((callee) => sampledRow(callee, 0)))),
    hint(samples ? `Estimated from ${counted(samples, "sample")}: ${verdict}.` : "No sample fell in it."),
  ];
}
