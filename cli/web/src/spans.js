// Reads the flat lists of numbers in a viewport's reply. `analysis/src/timeline/viewport.rs` writes them.

/** @import { Surface } from "./surface.js" */
/** @import { Label } from "./types.js" */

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
/** @typedef {{origin: number, labels: Label[], numbers: number[]}} LaneData */

export const CLIPPED = 1;
export const OPEN = 2;
export const ABANDONED = 4;
export const POLL = 8;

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
