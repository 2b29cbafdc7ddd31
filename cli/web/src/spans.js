// Reads the flat lists of numbers in a viewport's reply. `analysis/src/timeline/viewport.rs` writes them.

import { state } from "./state.js";

/** @import { Surface } from "./surface.js" */
/** @import { Counter, Label, Lane } from "./types.js" */

/**
 * One item, or a group of items too small to tell apart. `label`, `id` and the flags are those of the longest.
 * @typedef {object} Span
 * @property {number} left
 * @property {number} right
 * @property {number} start
 * @property {number} length
 * @property {Label} label
 * @property {number} count
 * @property {number} busy The sum of the items' durations.
 * @property {number} longest
 * @property {number} id
 * @property {number} flags
 */

/** @typedef {{left: number, right: number, min: number, max: number, last: number}} Samples */
/** @typedef {{origin: number, labels: Label[], numbers: number[], found: number[]}} LaneData */

export const CLIPPED = 1;
export const OPEN = 2;
export const ABANDONED = 4;
export const POLL = 8;
/** The recorder kept only the beginning of the mark's text. */
export const CUT = 16;
/** It is no item, but a time in which the search has matches that it did not read. */
export const UNREAD = 32;

/**
 * The spans that lie on the surface.
 * @param {Surface} surface
 * @param {LaneData | undefined} lane
 * @returns {Span[]}
 */
export function spansOn(surface, lane) {
  if (!lane) return [];
  const { origin, labels, numbers } = lane;
  const [originX, scale] = [surface.xOf(origin), 1 / surface.nsPerPixel];
  const spans = [];
  for (let at = 0; at < numbers.length; at += 8) {
    const left = originX + numbers[at] * scale;
    const right = left + numbers[at + 1] * scale;
    if (right < 0 || left > surface.width) continue;
    spans.push({
      left, right, start: origin + numbers[at], length: numbers[at + 1], label: labels[numbers[at + 2]],
      count: numbers[at + 3], busy: numbers[at + 4], longest: numbers[at + 5], id: numbers[at + 6], flags: numbers[at + 7],
    });
  }
  return spans;
}

/**
 * As `spansOn`, for only what the search has found.
 * @type {(surface: Surface, lane: LaneData | undefined) => Span[]}
 */
export const foundOn = (surface, lane) => (lane && state.search.trim() ? spansOn(surface, { ...lane, numbers: lane.found }) : []);

/**
 * As `spansOn`, with the open frames, which come with the trace's summary.
 * @type {(surface: Surface, lane: Lane & {kind: "frames"}, data: LaneData | undefined) => Span[]}
 */
export function framesOn(surface, { series, process }, data) {
  const { name, open } = state.trace.frames[series];
  const own = open.filter(({ thread }) => process === undefined || state.trace.threads[thread].process === process);
  const numbers = own.flatMap(({ start, duration, id, flags }) => [start, duration, 0, 1, duration, duration, id, flags]);
  const others = spansOn(surface, { origin: 0, labels: [{ name, partial: false }], numbers, found: [] });
  return [...spansOn(surface, data), ...others].sort((a, b) => a.right - b.right);
}

/**
 * Until where a counter is known to keep the last value of `samples`, if no other sample follows.
 * @type {(surface: Surface, samples: Samples, counter: Counter) => number}
 */
export function heldUntil(surface, { right }, { to, uncovered }) {
  const unknown = uncovered.find(([, end]) => surface.xOf(end) > right + 0.01);
  return Math.max(right + 1, surface.xOf(Math.min(to, unknown?.[0] ?? to)));
}

/** @param {Span} span */
export const markText = ({ label, flags }) => (flags & CUT && !label.name.endsWith("…") ? `${label.name}…` : label.name);

/**
 * A counter's groups of samples, those beside the surface too: a value holds until the next.
 * @param {Surface} surface
 * @param {LaneData | undefined} lane
 * @returns {Samples[]}
 */
export function samplesOn(surface, lane) {
  if (!lane) return [];
  const { origin, numbers } = lane;
  const samples = [];
  for (let at = 0; at < numbers.length; at += 5) {
    const left = surface.xOf(origin + numbers[at]);
    const right = left + numbers[at + 1] / surface.nsPerPixel;
    samples.push({ left, right, min: numbers[at + 2], max: numbers[at + 3], last: numbers[at + 4] });
  }
  return samples;
}

/**
 * The span under `x`. Where that is too narrow to aim at, or there is none, the longest narrow one within `reach`.
 * @param {Span[]} spans
 * @param {number} x
 * @param {number} reach
 */
export function spanNear(spans, x, reach) {
  /** @param {Span} span */
  const distance = ({ left, right }) => Math.max(left - x, x - right, 0);
  const near = spans.filter((span) => distance(span) <= reach);
  const wide = near.find((span) => distance(span) === 0 && span.right - span.left > reach);
  return wide ?? near.filter(({ left, right }) => right - left <= reach).sort((a, b) => b.longest - a.longest || distance(a) - distance(b)).at(0);
}
