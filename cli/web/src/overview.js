// The two strips that always show the whole trace: frame times, and how many calls ran when.

import { selectItem } from "./actions.js";
import { element, fill, find, follow } from "./dom.js";
import { counted, duration, moment } from "./format.js";
import { Loader } from "./loader.js";
import { showTooltip } from "./notice.js";
import { frameTime, isSlow, paintUncovered, tear } from "./paint.js";
import { rangeDragged, turnWheel } from "./pointer.js";
import { CLIPPED, framesOn, OPEN } from "./spans.js";
import { changed, lengthOf, on, selectedItem, setView, state, wholeTrace } from "./state.js";
import { Surface } from "./surface.js";
import { theme } from "./theme.js";

/** @import { Span } from "./spans.js" */
/** @import { Lane } from "./types.js" */

/** A slow frame may be one pixel wide, so the pointer need only come near it. */
const REACH = 4;
const CAPTION_WIDTH = 64;

/**
 * Dims what is outside the view.
 * @param {Surface} surface
 */
function paintView(surface) {
  const left = Math.min(surface.xOf(state.view.from), surface.width - 2);
  const right = Math.max(surface.xOf(state.view.to), left + 2);
  if (left < 0.5 && right > surface.width - 0.5) return;
  surface.pen.globalAlpha = 0.55;
  surface.box(theme.veil, 0, left, 0, surface.height);
  surface.box(theme.veil, right, surface.width, 0, surface.height);
  surface.pen.globalAlpha = 1;
  surface.box(theme.wash, left, right, 0, surface.height);
  surface.box(theme.accent, left, left + 1, 0, surface.height);
  surface.box(theme.accent, right - 1, right, 0, surface.height);
}

/**
 * Dragging zooms to a range, or moves the view if it starts inside it.
 * @type {(surface: Surface, click: (press: PointerEvent) => void) => void}
 */
function navigateBy(surface, click) {
  surface.canvas.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    const { from, to } = state.view;
    const at = surface.nsAt(surface.pointOf(press).x);
    const inside = from <= at && at <= to && to - from < lengthOf(wholeTrace()) * 0.9;
    let hasMoved = false;
    follow(press, {
      move(event) {
        if (!hasMoved && !inside) changed("leaving");
        hasMoved = true;
        const shift = (event.clientX - press.clientX) * surface.nsPerPixel;
        setView(inside ? { from: from + shift, to: to + shift } : rangeDragged(surface, press, event));
      },
      click: () => click(press),
    });
  });
  surface.canvas.addEventListener("wheel", (event) => turnWheel(event, () => {
    const at = surface.nsAt(surface.pointOf(event).x);
    const { from, to } = state.view;
    if (at < from || at > to) setView({ from: at - (to - from) / 2, to: at + (to - from) / 2 });
    return (at - state.view.from) / (to - from);
  }, surface.width), { passive: false });
  on(["view", "theme", "selection"], surface.repaint);
}

export function startOverview() {
  /** @type {Surface} */
  const surface = new Surface(find("#activity", HTMLCanvasElement), wholeTrace, () => {
    const { activity } = state.trace;
    const columns = Math.ceil(surface.width / 2);
    const levels = Array.from({ length: columns }, (_, column) => {
      const first = Math.floor((column * activity.length) / columns);
      const part = activity.slice(first, Math.max(first + 1, Math.floor(((column + 1) * activity.length) / columns)));
      return part.reduce((sum, calls) => sum + calls, 0) / part.length;
    });
    const most = Math.max(...levels);
    paintUncovered({ surface, top: 0, height: surface.height }, state.trace.uncovered);
    levels.forEach((level, column) => {
      const height = Math.max(1, Math.sqrt(level / most) * (surface.height - 6));
      if (level > 0) surface.box(theme.level, column * 2, column * 2 + 2, surface.height - height, height);
    });
    paintView(surface);
  });
  navigateBy(surface, (press) => {
    const [middle, half] = [surface.nsAt(surface.pointOf(press).x), (state.view.to - state.view.from) / 2];
    setView({ from: middle - half, to: middle + half });
  });
  surface.canvas.addEventListener("dblclick", () => setView(wholeTrace()));
  on(["view"], () => {
    find("#visible", HTMLElement).textContent = `${duration(lengthOf(state.view))} of ${duration(lengthOf(wholeTrace()))}`;
  });
}

export function startFrameChart() {
  let { frames } = state.trace;
  const section = find("#frames", HTMLElement);
  const chooser = find("#frame-series", HTMLSelectElement);
  /** @returns {Lane & {kind: "frames"}} */
  const lane = () => ({ kind: "frames", series: state.frameSeries });
  const load = () => {
    if (!frames.length) return;
    const { count, p50, max } = frames[state.frameSeries];
    chooser.selectedIndex = state.frameSeries;
    find("#frame-summary", HTMLElement).textContent = count ? `median ${duration(p50)} · max ${duration(max)}` : "none is whole";
    if (surface.width > 1) loader.want({ range: wholeTrace(), columns: surface.width, lanes: [lane()], search: "" });
  };
  const bars = () => framesOn(surface, lane(), loader.get(lane()));
  /** @param {Span} span */
  const heightOf = ({ longest }) => {
    const { slowest, open } = frames[state.frameSeries];
    // By the square root, or one very slow frame would flatten all the others.
    return Math.max(1, Math.sqrt(longest / Math.max(1, slowest?.[1] ?? 0, open.at(0)?.duration ?? 0)) * (surface.height - 6));
  };
  const paint = () => {
    if (!frames.length) return;
    const series = frames[state.frameSeries];
    /** @param {Span} span */
    const paintBar = (span) => {
      const { left, right, longest, id, flags } = span;
      const slow = isSlow(series, longest);
      const color = slow ? theme.slow : id === selectedItem()?.id ? theme.accent : theme.bar;
      const end = right - left >= 3 ? right - 1 : Math.max(right, left + (slow ? 2 : 1));
      const height = heightOf(span);
      const top = surface.height - height;
      surface.pen.globalAlpha = end - left > 12 ? 0.35 : 1;
      surface.box(color, left, end, top, height);
      surface.pen.globalAlpha = 1;
      if (end - left > 12) surface.box(color, left, end, top, 2);
      if (end - left > 12 && flags & CLIPPED) tear({ surface, top, height }, left, 1);
      if (end - left > 12 && flags & OPEN) tear({ surface, top, height }, right, -1);
    };
    paintUncovered({ surface, top: 0, height: surface.height }, state.trace.uncovered);
    const sorted = bars().sort((a, b) => a.longest - b.longest);
    sorted.forEach(paintBar);
    /** @type {{x: number, y: number}[]} Bars overlap where requests do, and the slower one gets the caption. */
    const captions = [];
    for (const bar of sorted.filter((bar) => bar.right - bar.left > CAPTION_WIDTH && heightOf(bar) > 20).reverse()) {
      const [x, y] = [bar.left + 8, surface.height - heightOf(bar) + 12];
      if (captions.some((other) => Math.abs(other.x - x) < CAPTION_WIDTH && Math.abs(other.y - y) < 12)) continue;
      captions.push({ x, y });
      surface.text(theme.text, frameTime(bar), x, y);
    }
    paintView(surface);
    section.ariaBusy = String(!loader.get(lane()));
  };
  /** @type {Surface} */
  const surface = new Surface(find("#frame-chart", HTMLCanvasElement), wholeTrace, paint, load);
  const loader = new Loader(surface.repaint);

  /** @param {MouseEvent} event */
  const frameAt = (event) => {
    const { x, y } = surface.pointOf(event);
    const near = bars().filter(({ left, right }) => {
      const reach = right - left > REACH ? 0 : REACH;
      return left - reach <= x && x <= right + reach;
    });
    near.sort((a, b) => b.longest - a.longest);
    // Where requests overlap, a wide bar has shorter ones in front of it.
    const isWide = near.length > 0 && near[0].right - near[0].left > 3 * REACH;
    return (isWide && near.findLast((bar) => bar.right - bar.left > REACH && y >= surface.height - heightOf(bar))) || near.at(0);
  };
  navigateBy(surface, (press) => {
    const frame = frameAt(press);
    if (frame) selectItem(frame.id, "zoom");
  });
  surface.canvas.addEventListener("pointermove", (event) => {
    const frame = event.buttons ? undefined : frameAt(event);
    const where = frame && (frame.count > 1 ? `Slowest of ${counted(frame.count, "frame")}` : `At ${moment(frame.start, surface.nsPerPixel)}`);
    showTooltip(event, frame && where ? [`${frame.label.name}: ${frameTime(frame)}`, where] : null);
  });

  const offerSeries = () => {
    ({ frames } = state.trace);
    section.hidden = !frames.length;
    fill(chooser, ...frames.map(({ name, guards }) => element("option", "", `${guards ? "Frames" : "Between marks"}: ${name}`)));
  };
  offerSeries();
  on(["trace"], offerSeries);
  chooser.onchange = () => {
    state.frameSeries = chooser.selectedIndex;
    changed("layout");
  };
  on(["layout"], load);
}
