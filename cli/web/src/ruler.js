// The time axis.

import { duration, moment } from "./format.js";
import { selectedRange, state } from "./state.js";
import { theme } from "./theme.js";

/** @import { Surface } from "./surface.js" */

const MIN_TICK_DISTANCE = 100;

/**
 * Round moments on the surface, 1, 2 or 5 times a power of ten apart.
 * @param {Surface} surface
 */
export function ticksOn(surface) {
  const least = Math.max(1, surface.nsPerPixel * MIN_TICK_DISTANCE);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.floor(surface.nsAt(0) / step);
  const count = Math.ceil((surface.width * surface.nsPerPixel) / step) + 1;
  return { step, ticks: Array.from({ length: count }, (_, index) => (first + index) * step) };
}

/** @param {Surface} surface */
export function paintRuler(surface) {
  const { pen, height } = surface;
  const { step, ticks } = ticksOn(surface);
  for (const tick of ticks) {
    const x = surface.xOf(tick);
    surface.box(theme.line, x, x + 1, 8, height);
    for (let fifth = 1; fifth < 5; fifth++) {
      const minor = surface.xOf(tick + (step * fifth) / 5);
      surface.box(theme.line, minor, minor + 1, height - 4, 4);
    }
    const text = moment(tick, step);
    if (x >= 0 && x + 6 + pen.measureText(text).width < surface.width) surface.text(theme.muted, text, x + 6, height / 2);
  }
  const range = state.dragged ?? selectedRange();
  if (!range) return;
  const [left, right] = [surface.xOf(range.from), surface.xOf(range.to)];
  surface.box(theme.accent, left, Math.max(right, left + 1), height - 2, 2);
  if (right < 0 || left > surface.width || (!state.dragged && state.selection?.kind !== "range")) return;
  const text = duration(range.to - range.from);
  const width = pen.measureText(text).width + 14;
  const middle = (Math.max(left, 0) + Math.min(right, surface.width)) / 2;
  surface.box(theme.raised, middle - width / 2 - 6, middle + width / 2 + 6, 6, 18);
  pen.fillStyle = theme.accent;
  pen.roundRect(middle - width / 2, 6, width, 18, 9);
  pen.fill();
  surface.text(theme.ground, text, middle - width / 2 + 7, 15.5);
}
