// The mouse on the tracks and the ruler: hovering, clicking, dragging and the wheel.

import { selectItem, selectNothing } from "./actions.js";
import { shown } from "./api.js";
import { follow } from "./dom.js";
import { counted, duration, moment, number, percent } from "./format.js";
import { between } from "./layout.js";
import { showTooltip } from "./notice.js";
import { stackFrames } from "./paint.js";
import { ABANDONED, CLIPPED, foundOn, framesOn, heldUntil, markText, OPEN, POLL, samplesOn, spanNear, spansOn, UNREAD } from "./spans.js";
import { clamp, pan, scrollTo, select, state, wholeTrace, zoom } from "./state.js";

/** @import { Row } from "./layout.js" */
/** @import { Span } from "./spans.js" */
/** @import { Surface } from "./surface.js" */
/** @import { Timeline } from "./timeline.js" */
/** @typedef {{lines: string[], id?: number}} Hit */

const REACH = 3;
const NOUNS = { calls: "call", tasks: "task", marks: "mark", frames: "frame", gaps: "interruption", offCpu: "pause" };

/** Where across the view the mouse last was. The keys zoom there. */
export const pointer = { share: 0.5 };

/** @type {(kind: keyof NOUNS, span: Span) => string[]} */
function describe(kind, span) {
  const { label, count, start, length, busy, longest, flags } = span;
  if (kind === "marks") return count > 1 ? [counted(count, "mark"), `First: ${markText(span)}`] : [markText(span), `Mark at ${moment(start)}`];
  // A frame's end states its duration.
  const unknown = flags & (OPEN | ABANDONED | (kind === "frames" ? 0 : CLIPPED));
  if (count > 1) {
    const share = length && busy <= length ? `, ${percent(busy / length)} of ${duration(length)}` : "";
    return [`${counted(count, NOUNS[kind])}${share}`, `Longest: ${label.name}${unknown ? "" : `, ${duration(longest)}`}`];
  }
  return [
    label.name,
    unknown ? `Duration unknown; ${duration(length)} of it is in the trace` : kind === "gaps" && !length ? "Of unknown length" : duration(longest),
    flags & CLIPPED && "Clipped: it began before what the trace covers",
    flags & OPEN && "Open: it was not over when the trace ended",
    flags & ABANDONED && "Abandoned: its true end was not recorded",
    flags & POLL && "One poll of a task",
    kind === "tasks" && "A task, from its first poll to its end",
    label.partial && "Partial: this function was not recorded throughout",
  ].filter((line) => typeof line === "string");
}

/** @type {(timeline: Timeline, row: Row, x: number, y: number) => Hit | undefined} */
function hitRow({ surface, loader }, row, x, y) {
  const { lane } = row;
  if (lane.kind === "counter") {
    const samples = samplesOn(surface, loader.get(lane)).findLast(({ left }) => left <= x + 0.5);
    if (!samples || x > heldUntil(surface, samples, state.trace.counters[lane.series])) return undefined;
    const { min, max, last, right } = samples;
    return { lines: [state.trace.counters[lane.series].name, min < max && x <= right + 1 ? `${number(min)} to ${number(max)}` : number(last)] };
  }
  const data = loader.get(lane);
  const spans = lane.kind === "frames"
    ? between(stackFrames(row, framesOn(surface, lane, data)), y, y).map(({ span }) => span)
    : spansOn(surface, data);
  const reach = lane.kind === "marks" ? 2 * REACH : REACH;
  const span = spanNear(foundOn(surface, data).filter(({ flags }) => !(flags & UNREAD)), x, reach) ?? spanNear(spans, x, reach);
  return span && { lines: describe(lane.kind, span), id: span.id };
}

/** @type {(timeline: Timeline, event: MouseEvent) => Hit | undefined} */
function hit(timeline, event) {
  const point = timeline.surface.pointOf(event);
  if (point.x < 0) return undefined;
  const y = point.y + state.scroll;
  const rows = between(timeline.tracks, y, y).flatMap((track) => between(track.rows, y, y));
  return rows.map((row) => hitRow(timeline, row, point.x, y)).find(Boolean);
}

/**
 * The range that a drag has covered.
 * @type {(surface: Surface, press: MouseEvent, now: MouseEvent) => {from: number, to: number}}
 */
export function rangeDragged(surface, press, now) {
  const [a, b] = [press, now].map((event) => clamp(surface.nsAt(surface.pointOf(event).x), wholeTrace().from, wholeTrace().to));
  const from = Math.floor(Math.min(a, b));
  return { from, to: Math.max(from + 1, Math.ceil(Math.max(a, b))) };
}

/** @type {(timeline: Timeline, press: PointerEvent, click: () => void) => void} */
function dragRange(timeline, press, click) {
  follow(press, {
    move(event) {
      state.dragged = rangeDragged(timeline.surface, press, event);
      timeline.repaint();
    },
    release() {
      const range = state.dragged;
      state.dragged = null;
      select(range && { kind: "range", range, thread: null });
    },
    click,
  });
}

/** @type {(timeline: Timeline, press: PointerEvent, click: () => void) => void} */
function dragView({ surface }, press, click) {
  let last = press;
  follow(press, {
    move(event) {
      pan((last.clientX - event.clientX) / surface.width);
      scrollTo(state.scroll + last.clientY - event.clientY);
      last = event;
    },
    click,
  });
}

/**
 * Zooms at the share of the view that `anchor` gives, or pans if the wheel moved sideways.
 * @type {(event: WheelEvent, anchor: () => number, width: number) => void}
 */
export function turnWheel(event, anchor, width) {
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
  // A pinch comes as a wheel with Ctrl held, in much smaller steps.
  const speed = event.ctrlKey && Math.abs(down) < 50 ? 0.012 : 0.003;
  if (event.shiftKey) scrollTo(state.scroll + (down || across));
  else if (Math.abs(across) > Math.abs(down)) pan(across / width);
  else zoom(Math.exp(clamp(down * speed, -2, 2)), anchor());
}

/** @param {Timeline} timeline */
export function startPointer(timeline) {
  const { scroller, surface, ruler } = timeline;
  /** @param {MouseEvent} event */
  const shareAt = (event) => surface.pointOf(event).x / surface.width;

  scroller.addEventListener("pointermove", (event) => {
    const found = event.buttons ? undefined : hit(timeline, event);
    pointer.share = shareAt(event) < 0 ? 0.5 : shareAt(event);
    scroller.style.cursor = found?.id === undefined ? "" : "pointer";
    showTooltip(event, found?.lines ?? null);
  });
  scroller.addEventListener("pointerleave", () => (pointer.share = 0.5));

  scroller.addEventListener("pointerdown", (press) => {
    const onScrollBar = press.target === scroller && press.offsetX >= scroller.clientWidth;
    if (press.button !== 0 || shareAt(press) < 0 || onScrollBar) return;
    (press.shiftKey ? dragRange : dragView)(timeline, press, async () => {
      // What is drawn may still be of the edition before.
      if (shown.edition !== null) await timeline.loader.loading;
      const id = hit(timeline, press)?.id;
      if (id === undefined) selectNothing();
      else selectItem(id, "stay");
    });
  });
  scroller.addEventListener("dblclick", (event) => {
    const id = hit(timeline, event)?.id;
    if (id !== undefined) selectItem(id, "zoom");
  });
  ruler.canvas.addEventListener("pointerdown", (press) => press.button === 0 && dragRange(timeline, press, () => selectNothing()));

  for (const target of /** @type {HTMLElement[]} */ ([scroller, ruler.canvas])) {
    target.addEventListener("wheel", (event) => shareAt(event) >= 0 && turnWheel(event, () => shareAt(event), surface.width), { passive: false });
  }
}
