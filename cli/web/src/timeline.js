// The tracks: what to load for the view, and how to paint it.

import { paintArrows } from "./arrows.js";
import { find } from "./dom.js";
import { showLabels } from "./labels.js";
import { between, CALL_HEIGHT, layOut } from "./layout.js";
import { Loader } from "./loader.js";
import { paintCalls, paintCounter, paintFrames, paintGaps, paintMarks, paintOffCpu } from "./paint.js";
import { paintRuler, ticksOn } from "./ruler.js";
import { foundOn, framesOn, samplesOn, spansOn } from "./spans.js";
import { changed, on, scrollTo, selectedItem, selectedRange, state, tasksFold } from "./state.js";
import { Surface } from "./surface.js";
import { theme } from "./theme.js";
import { isShown } from "./threads.js";

/** @import { Row, Track } from "./layout.js" */
/** @import { Item, LinkEnd } from "./types.js" */

/** A little more than the screen is loaded, so that moving shows no blank edge. */
const SPARE_SHARE = 0.1;
const SPARE_HEIGHT = 60;

export class Timeline {
  /** @type {Track[]} */
  tracks = [];
  section = find("#timeline", HTMLElement);
  scroller = find("#scroller", HTMLElement);
  surface = new Surface(find("#tracks", HTMLCanvasElement), () => state.view, () => this.#paint(), () => this.#update());
  /** @type {Surface} */
  ruler = new Surface(find("#ruler", HTMLCanvasElement), () => state.view, () => paintRuler(this.ruler));
  loader = new Loader(this.surface.repaint);

  constructor() {
    on(["layout"], () => (this.tracks = layOut()));
    on(["view", "scroll", "layout", "search"], () => this.#update());
    on(["selection", "links", "theme"], this.repaint);
    on(["reveal"], () => this.#reveal());
    on(["reveal-counter"], () => this.#revealCounter());
    on(["reveal-work"], () => this.#revealWork());
    this.scroller.addEventListener("scroll", () => {
      if (Math.abs(this.scroller.scrollTop - state.scroll) >= 1) scrollTo(this.scroller.scrollTop);
    });
  }

  repaint = () => {
    this.surface.repaint();
    this.ruler.repaint();
  };

  /** @param {number} spare */
  #onScreen(spare) {
    const [top, bottom] = [state.scroll - spare, state.scroll + this.surface.height + spare];
    const tracks = between(this.tracks, top, bottom);
    return { tracks, rows: tracks.flatMap((track) => between(track.rows, top, bottom)) };
  }

  #update() {
    const last = this.tracks.at(-1);
    const height = last ? last.top + last.height : 0;
    state.scroll = Math.max(0, Math.min(state.scroll, height - this.scroller.clientHeight));
    const { tracks, rows } = this.#onScreen(SPARE_HEIGHT);
    showLabels(tracks, height);
    this.scroller.scrollTop = state.scroll;
    find("#no-tracks", HTMLElement).hidden = Boolean(last);
    this.section.ariaBusy = "true";
    this.repaint();
    if (this.surface.width === 1) return;
    const spare = (state.view.to - state.view.from) * SPARE_SHARE;
    const range = { from: Math.max(0, state.view.from - spare), to: state.view.to + spare };
    const columns = (range.to - range.from) / this.surface.nsPerPixel;
    this.loader.want({ range, columns, lanes: rows.map((row) => row.lane), search: state.search.trim() });
  }

  /** @param {Item} item */
  #rowOf(item) {
    const { process } = state.trace.threads[item.thread];
    return this.tracks.flatMap((track) => track.rows).find(({ lane }) =>
      (item.kind === "call" && lane.kind === "calls" && lane.thread === item.thread && lane.depth === item.depth) ||
      (item.kind === "task" && lane.kind === "tasks" && lane.process === process && lane.row === item.row) ||
      (item.kind === "mark" && lane.kind === "marks" && lane.thread === item.thread) ||
      (item.kind === "frame" && lane.kind === "frames" && lane.series === item.series && lane.process === process));
  }

  /**
   * The height of a link's end: in its call's row, or the nearest that is shown. A hidden thread has none.
   * @param {LinkEnd} end
   */
  #middleOf({ thread, depth }) {
    const track = this.tracks.find(({ kind, index }) => kind === "thread" && index === thread);
    const place = track?.rows.findLast(({ lane }) => lane.kind === "calls" && lane.depth <= (depth ?? 0)) ?? track;
    return place ? place.top + place.height / 2 - state.scroll : null;
  }

  /** Unfolds and scrolls until the selected item is on screen. */
  #reveal() {
    const item = selectedItem();
    if (!item) return;
    this.#showThread(item.thread);
    const index = item.kind === "task" ? tasksFold(state.trace.threads[item.thread].process) : item.thread;
    for (const fold of /** @type {const} */ (["expanded", "deep"])) {
      if (item.kind === "frame" || item.kind === "interval" || this.#rowOf(item)) break;
      state.folds[index] = fold;
      changed("layout");
    }
    this.#scrollToRow(this.#rowOf(item));
  }

  #revealCounter() {
    const series = state.foundCounter;
    if (series === null) return;
    const { threads, counters } = state.trace;
    const { thread, process } = counters[series];
    const isHidden = !this.tracks.some(({ kind, index }) => kind === "process" && index === process);
    if (thread !== null || isHidden) this.#showThread(thread ?? threads.findIndex((other) => other.process === process));
    changed("layout");
    this.#scrollToRow(this.tracks.find(({ kind, index }) => kind === "counter" && index === series));
  }

  /** Scrolls to the thread with the latest records, if no thread on screen has any in view. */
  #revealWork() {
    const { threads } = state.trace;
    /** @type {(tracks: Track[]) => Track[]} */
    const working = (tracks) => tracks.filter(({ kind, index }) => kind === "thread" && threads[index].to > state.view.from);
    if (this.surface.width === 1 || working(this.#onScreen(-CALL_HEIGHT).tracks).length) return;
    this.#scrollToRow(working(this.tracks).sort((a, b) => threads[b.index].to - threads[a.index].to)[0]);
  }

  /**
   * Shows a thread that the filter hides, and leaves the filter as it is.
   * @param {number} thread
   */
  #showThread(thread) {
    if (thread === state.revealed || (isShown(thread) && state.revealed === null)) return;
    state.revealed = state.filtered?.has(thread) ? null : thread;
    changed("layout");
  }

  /** @param {{top: number, height: number} | undefined} row */
  #scrollToRow(row) {
    if (row && (row.top < state.scroll || row.top + row.height > state.scroll + this.surface.height)) {
      scrollTo(row.top - this.surface.height / 3);
    }
  }

  #paint() {
    const { surface } = this;
    const { tracks, rows } = this.#onScreen(0);
    for (const tick of ticksOn(surface).ticks) surface.box(theme.grid, surface.xOf(tick), surface.xOf(tick) + 1, 0, surface.height);
    for (const { kind, top, height } of tracks) {
      if (kind === "process") surface.box(theme.band, 0, surface.width, top - state.scroll, height);
      surface.box(theme.line, 0, surface.width, top + height - 1 - state.scroll, 1);
    }
    this.#paintSelectedTime();
    for (const row of rows) this.#paintRow(row);
    this.#paintSelection();
    paintArrows(surface, state.links?.links ?? [], (end) => this.#middleOf(end));
    this.section.ariaBusy = String(this.loader.busy || surface.width === 1);
  }

  /** @param {Row} row */
  #paintRow({ lane, top, height }) {
    const { surface } = this;
    const place = { surface, top: top - state.scroll, height };
    const data = this.loader.get(lane);
    if (!data) return;
    switch (lane.kind) {
      case "calls": case "tasks": return paintCalls(place, spansOn(surface, data), foundOn(surface, data));
      case "marks": return paintMarks(place, spansOn(surface, data), foundOn(surface, data));
      case "gaps": return paintGaps(place, spansOn(surface, data));
      case "offCpu": return paintOffCpu(place, spansOn(surface, data), state.trace.threads[lane.thread]);
      case "frames": return paintFrames(place, framesOn(surface, lane, data), state.trace.frames[lane.series]);
      case "counter": return paintCounter(place, samplesOn(surface, data), state.trace.counters[lane.series]);
    }
  }

  /** Marks the selected time across all tracks, behind their rows. */
  #paintSelectedTime() {
    const { surface } = this;
    const range = state.dragged ?? (selectedItem()?.kind === "call" ? null : selectedRange());
    if (!range) return;
    const [left, right] = [surface.xOf(range.from), surface.xOf(range.to)];
    surface.pen.globalAlpha = selectedItem() && !state.dragged ? 0.45 : 1;
    surface.box(theme.wash, left, right, 0, surface.height);
    for (const edge of [left, right]) surface.box(theme.accent, edge, edge + 1, 0, surface.height);
    surface.pen.globalAlpha = 1;
  }

  /** Dims what is outside the selected range, or outlines the selected call or task. */
  #paintSelection() {
    const { surface } = this;
    const item = selectedItem();
    const range = state.dragged ?? selectedRange();
    if (!range) return;
    const [left, right] = [surface.xOf(range.from), surface.xOf(range.to)];
    if (state.dragged || !item) {
      surface.pen.globalAlpha = 0.6;
      surface.box(theme.veil, -1, left, 0, surface.height);
      surface.box(theme.veil, right + 1, surface.width + 1, 0, surface.height);
      return;
    }
    const row = (item.kind === "call" || item.kind === "task") && this.#rowOf(item);
    if (!row || right < 0 || left > surface.width) return;
    const start = surface.snap(Math.max(left, -4));
    Object.assign(surface.pen, { strokeStyle: theme.text, lineWidth: 2 });
    surface.pen.strokeRect(start, row.top - state.scroll, Math.max(2, surface.snap(Math.min(right, surface.width + 4)) - start), row.height - 1);
  }
}
