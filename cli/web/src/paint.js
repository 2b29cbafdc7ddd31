// Paints one row of each kind.

import { duration, wordingsOf } from "./format.js";
import { ABANDONED, CLIPPED, heldUntil, markText, OPEN, POLL, UNREAD } from "./spans.js";
import { isFound, selectedItem, state } from "./state.js";
import { colorOf, isDark, paintOf, theme } from "./theme.js";

/** @import { Samples, Span } from "./spans.js" */
/** @import { Surface } from "./surface.js" */
/** @import { Counter, FrameSeries, Periods } from "./types.js" */
/** @typedef {{surface: Surface, top: number, height: number}} Place */

const NARROW = 3;
const NARROWEST_LABEL = 26;
const THINNEST_FRAME = 4.5;
const THICKEST_FRAME = 18;
const MAX_REMEMBERED = 5000;

/** @type {Map<string, number>} */
const widths = new Map();

/** @type {(surface: Surface, text: string) => number} */
function widthOf({ pen }, text) {
  if (widths.size >= MAX_REMEMBERED) widths.clear();
  if (!widths.has(text)) widths.set(text, pen.measureText(text).width);
  return widths.get(text) ?? 0;
}

/**
 * The first wording that fits, or else the last one cut short.
 * @type {(surface: Surface, wordings: string[], room: number) => string}
 */
export function fit(surface, wordings, room) {
  const fitting = wordings.find((wording) => widthOf(surface, wording) <= room);
  if (fitting !== undefined) return fitting;
  const shortest = wordings.at(-1) ?? "";
  const kept = Math.floor((shortest.length * (room - 12)) / widthOf(surface, shortest));
  return kept >= 3 ? `${shortest.slice(0, kept).toWellFormed()}…` : "";
}

/**
 * Writes on the visible part of a span, and adds `note` at its right where there is room.
 * @type {(place: Place, span: Span, color: string, wordings: () => string[], note: () => string) => void}
 */
function caption({ surface, top, height }, span, color, wordings, note) {
  const inset = span.flags & CLIPPED ? 14 : 5;
  const left = Math.max(span.left, 0) + inset;
  const right = Math.min(span.right, surface.width) - (span.flags & (OPEN | ABANDONED) ? 14 : 4);
  if (right - left < NARROWEST_LABEL - 9 || height < 12) return;
  const text = fit(surface, wordings(), right - left);
  surface.text(color, text, left, top + height / 2);
  const noteLeft = left + widthOf(surface, text) + 8;
  if (right - noteLeft < 30 || noteLeft + widthOf(surface, note()) > right) return;
  const alpha = surface.pen.globalAlpha;
  surface.pen.globalAlpha *= 0.66;
  surface.text(color, note(), noteLeft, top + height / 2);
  surface.pen.globalAlpha = alpha;
}

/** @param {{name: string}} named */
const emphasis = ({ name }) => (!state.search || isFound(name) ? 1 : 0.2);

/**
 * Bites into an end that is not the call's true one.
 * @type {(place: Place, x: number, inwards: 1 | -1) => void}
 */
export function tear({ surface: { pen }, top, height }, x, inwards) {
  pen.beginPath();
  for (let tooth = 0; tooth <= 6; tooth++) pen.lineTo(x + (tooth % 2) * 6 * inwards, top + (height * tooth) / 6);
  pen.fillStyle = theme.ground;
  pen.fill();
}

/** @type {Map<string, CanvasPattern>} */
const hatchings = new Map();

/** @type {(surface: Surface, color: string) => CanvasPattern} */
function hatching({ pen, ratio }, color) {
  let pattern = hatchings.get(color + ratio);
  if (!pattern) {
    const size = Math.round(7 * ratio);
    const tile = new OffscreenCanvas(size, size);
    const tilePen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    Object.assign(tilePen, { strokeStyle: color, lineWidth: ratio });
    tilePen.stroke(new Path2D([0, 1, 2].map((line) => `M${line * size + 1} -1l${-2 * size} ${2 * size}`).join("")));
    pattern = /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
    pattern.setTransform(new DOMMatrix().scale(1 / ratio));
    hatchings.set(color + ratio, pattern);
  }
  return pattern;
}

/**
 * How solid to draw what is busy for this share of its time: never so faint that it vanishes.
 * @param {number} share
 */
const density = (share) => 0.55 + 0.45 * Math.min(1, share);

/** One pixel of a pale colour cannot be seen on white. */
const darkening = () => (isDark() ? 1 : 0.82);

const strip = new OffscreenCanvas(1, 1);

/**
 * Gives each pixel the colour of its longest call. They go through one image, because there may be 100,000 on
 * screen, and as many rectangles would take too long.
 * @type {(place: Place, spans: Span[]) => void}
 */
function paintNarrow({ surface, top, height }, spans) {
  const { pen, width, nsPerPixel } = surface;
  const [image, busy, longest] = [new ImageData(width, 1), new Float64Array(width), new Float64Array(width)];
  const { data } = image;
  const shade = darkening();
  for (const span of spans) {
    const { red, green, blue } = paintOf(span.label.name);
    const first = Math.max(0, Math.floor(span.left));
    const end = Math.max(first + 1, Math.floor(span.right));
    const strength = emphasis(span.label);
    // What a search has found wins its pixel.
    const rank = (span.longest + 1) * (strength === 1 ? 1e9 : 1);
    for (let x = first; x < Math.min(end, width); x++) {
      busy[x] += span.busy / (end - first);
      if (rank < longest[x]) continue;
      longest[x] = rank;
      data[4 * x] = red * shade;
      data[4 * x + 1] = green * shade;
      data[4 * x + 2] = blue * shade;
      data[4 * x + 3] = 255 * strength;
    }
  }
  for (let x = 0; x < width; x++) data[4 * x + 3] *= density(busy[x] / nsPerPixel);
  if (strip.width !== width) strip.width = width;
  strip.getContext("2d")?.putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(strip, 0, surface.snap(top), width, surface.snap(height));
}

/**
 * Lights every pixel that holds a match, whatever longer items it shares that with.
 * @type {(place: Place, found: Span[], colorFor: (span: Span) => string) => void}
 */
function paintFound({ surface, top, height }, found, colorFor) {
  surface.pen.globalAlpha = 1;
  for (const span of found.filter(({ left, right, count, flags }) => count > 1 || right - left < NARROW || flags & UNREAD)) {
    surface.box(span.flags & UNREAD ? theme.accent : colorFor(span), Math.floor(span.left), Math.floor(span.right) + 1, top, height);
  }
}

/**
 * Paints calls or tasks.
 * @type {(place: Place, spans: Span[], found: Span[]) => void}
 */
export function paintCalls(row, spans, found) {
  const place = { ...row, height: row.height - 1 };
  const { surface, top, height } = place;
  const narrow = spans.filter(({ left, right }) => right - left < NARROW);
  if (narrow.length) paintNarrow(place, narrow);
  for (const span of spans) {
    const { left, right, label, flags } = span;
    const width = right - left;
    if (width < NARROW) continue;
    const strength = emphasis(label);
    surface.pen.globalAlpha = strength * density(span.busy / span.length);
    surface.box(colorOf(label.name), left, span.count === 1 ? right - 1 / surface.ratio : right, top, height);
    if (span.count > 1 || width < 8) continue;
    surface.pen.globalAlpha = strength * 0.45;
    if (label.partial) surface.box(hatching(surface, theme.ground), left, right, top, height);
    if (flags & POLL) surface.box(theme.ink, left, right - 1, top + height - 1.5, 1.5);
    surface.pen.globalAlpha = 1;
    if (flags & CLIPPED && left > -8) tear(place, left, 1);
    if (flags & (OPEN | ABANDONED) && right < surface.width + 8) tear(place, right, -1);
    caption(place, span, strength < 1 ? theme.muted : theme.ink, () => wordingsOf(label.name),
      () => (flags & CLIPPED ? "clipped" : flags & OPEN ? "open" : flags & ABANDONED ? "abandoned" : duration(span.longest)));
  }
  paintFound(place, found, ({ label }) => {
    const { red, green, blue } = paintOf(label.name);
    return `rgb(${[red, green, blue].map((part) => part * darkening())})`;
  });
}

/** @type {(place: Place, spans: Span[], found: Span[]) => void} */
export function paintMarks({ surface, top, height }, spans, found) {
  const { pen } = surface;
  spans.forEach((span, index) => {
    const { left, right, label, count } = span;
    const room = (spans[index + 1]?.left ?? surface.width + 200) - left;
    pen.globalAlpha = emphasis(label) * (room < 6 ? 0.6 : 1);
    if (room < 6 || right - left > 3) return surface.box(theme.mark, left, Math.max(right, left + 1), top + 4, height - 8);
    const middle = top + height / 2 - 1;
    pen.fillStyle = theme.mark;
    pen.fill(new Path2D(`M${left - 3.5} ${middle}l3.5 -4l3.5 4l-3.5 4z`));
    if (room > NARROWEST_LABEL + 14) {
      surface.text(theme.mark, fit(surface, [count > 1 ? `${count} marks` : markText(span)], room - 14), left + 7, middle + 0.5);
    }
  });
  paintFound({ surface, top: top + 4, height: height - 8 }, found, () => theme.mark);
}

/** @type {(series: FrameSeries, ns: number) => boolean} */
export const isSlow = (series, ns) => series.count > 0 && ns > 1.5 * series.p50;

/** @param {Span} frame */
export const frameTime = ({ longest, flags }) => `${flags & OPEN ? "≥ " : ""}${duration(longest)}`;

/**
 * Frames that overlap share the row's height.
 * @type {(row: {top: number, height: number}, spans: Span[]) => {span: Span, top: number, height: number}[]}
 */
export function stackFrames({ top, height }, spans) {
  /** @type {number[]} */
  const ends = [];
  const levels = spans.map(({ left, right, count }) => {
    if (count > 1 || right - left < 3) return null;
    const free = ends.findIndex((end) => end <= left + 0.5);
    const level = free >= 0 ? free : Math.min(ends.length, Math.floor(height / THINNEST_FRAME) - 1);
    ends[level] = right;
    return level;
  });
  const share = Math.min(THICKEST_FRAME, height / Math.max(1, ends.length));
  return spans.map((span, index) => ({ span, top: top + (levels[index] ?? 0) * share, height: levels[index] === null ? height : share }));
}

/** @type {(place: Place, spans: Span[], series: FrameSeries) => void} */
export function paintFrames(row, spans, series) {
  const { surface } = row;
  const strength = emphasis(series);
  const lit = state.search.trim() && strength === 1 ? 0.8 : 0.36;
  for (const { span, top, height } of stackFrames(row, spans)) {
    const color = isSlow(series, span.longest) ? theme.slow : theme.bar;
    const wide = span.count === 1 && span.right - span.left > 3;
    surface.pen.globalAlpha = strength * Math.max(lit, span.id === selectedItem()?.id || (!wide && color === theme.slow) ? 0.6 : 0);
    surface.box(color, span.left, wide ? span.right - 1 : Math.max(span.right, span.left + 1), top, height - 1);
    surface.pen.globalAlpha = 1;
    if (!wide) continue;
    const place = { surface, top, height: height - 1 };
    if (span.flags & OPEN && span.right < surface.width + 8) tear(place, span.right, -1);
    if (span.flags & CLIPPED && span.left > -8) tear(place, span.left, 1);
    surface.pen.globalAlpha = strength;
    if (span.left >= 0 && !(span.flags & CLIPPED)) surface.box(color, span.left, span.left + 1.5, top, height - 1);
    surface.pen.globalAlpha = 1;
    if (Math.min(span.right, surface.width) - Math.max(span.left, 0) < 54) continue;
    const note = span.flags & OPEN ? "open" : span.flags & CLIPPED ? "clipped" : "";
    caption(place, span, strength < 1 ? theme.muted : theme.text, () => [frameTime(span)], () => note);
  }
}

/**
 * @param {Place} place
 * @param {Span[]} spans
 * @param {{from: number, to: number}} alive When the thread has records.
 */
export function paintOffCpu({ surface, top, height }, spans, alive) {
  const bar = /** @type {const} */ ([top + 2, height - 3]);
  surface.box(theme.running, surface.xOf(alive.from), surface.xOf(alive.to), ...bar);
  for (const span of spans) {
    const { name } = span.label;
    surface.pen.globalAlpha = Math.max(0.2, Math.min(1, span.busy / Math.max(span.length, surface.nsPerPixel)));
    surface.box(name === "preempted" ? theme.preempted : name === "blocked" ? theme.blocked : theme.ground, span.left, span.right, ...bar);
  }
  surface.pen.globalAlpha = 1;
}

/** @type {(place: Place, periods: Periods) => void} */
export function paintUncovered({ surface, top, height }, periods) {
  surface.pen.globalAlpha = 0.35;
  for (const [from, to] of periods) surface.box(hatching(surface, theme.muted), surface.xOf(from), surface.xOf(to), top, height);
  surface.pen.globalAlpha = 1;
}

/** @type {(place: Place, spans: Span[]) => void} */
export function paintGaps({ surface, top, height }, spans) {
  for (const span of spans) {
    const isUncovered = span.label.name === "not covered";
    const color = isUncovered ? theme.muted : span.label.name === "stall" ? theme.preempted : theme.loss;
    const right = Math.max(span.right, span.left + 1.5);
    // The bar under the thread would say that it ran.
    if (isUncovered) surface.box(theme.ground, span.left, span.right, top, height);
    surface.pen.globalAlpha = isUncovered ? 0.35 : 0.55;
    surface.box(right - span.left > 4 ? hatching(surface, color) : color, span.left, right, top, height);
    surface.pen.globalAlpha = 1;
    if (!isUncovered) surface.box(color, span.left, right, top, 2);
    const left = Math.max(span.left, 0);
    if (Math.min(right, surface.width) - left < Math.max(44, widthOf(surface, span.label.name) + 10)) continue;
    surface.box(color, left, left + widthOf(surface, span.label.name) + 10, top + height - 15, 15);
    surface.text(theme.ground, span.label.name, left + 5, top + height - 7.5);
  }
}

/** @type {(place: Place, samples: Samples[], counter: Counter) => void} */
export function paintCounter({ surface, top, height }, samples, counter) {
  const [least, most] = [Math.min(0, counter.min), Math.max(0, counter.max)];
  /** @param {number} value */
  const yOf = (value) => top + 1 + (height - 1) * (1 - (value / 2 - least / 2) / (most / 2 - least / 2 || 1));
  /** @param {number} x */
  const near = (x) => Math.max(-2, Math.min(surface.width + 2, surface.xOf(counter.to), x));
  const { pen } = surface;
  paintUncovered({ surface, top, height }, counter.uncovered);
  Object.assign(pen, { strokeStyle: theme.accent, fillStyle: theme.wash, lineWidth: 1, lineJoin: "round", globalAlpha: emphasis(counter) });
  let [line, first] = [new Path2D(), 0];
  samples.forEach((sample, index) => {
    const { left, right, min, max, last } = sample;
    const [next, held] = [samples[index + 1]?.left ?? Infinity, heldUntil(surface, sample, counter)];
    if (max > min) for (const [x, value] of [[left, min], [left, max], [right, max]]) line.lineTo(near(x), yOf(value));
    line.lineTo(near(max > min ? right : left), yOf(last));
    line.lineTo(near(Math.max(right, Math.min(next, held))), yOf(last));
    if (next <= held) return;
    pen.stroke(line);
    line.lineTo(near(held), yOf(0));
    line.lineTo(near(samples[first].left), yOf(0));
    pen.fill(line);
    [line, first] = [new Path2D(), index + 1];
  });
  pen.globalAlpha = 1;
}
