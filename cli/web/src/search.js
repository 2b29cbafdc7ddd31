// The search box, and the box that filters threads.

import { selectFirstMark, selectSlowestCall, selectSlowestFrame } from "./actions.js";
import { api } from "./api.js";
import { element, fill, find, name, qualifiedName, swatch } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { report } from "./notice.js";
import { changed, isFound, on, state } from "./state.js";
import { colorOf, theme } from "./theme.js";
import { filterThreads, placeOf, processName } from "./threads.js";

/** Of frames, and of counters. */
const MAX_SERIES = 50;

const input = find("#search", HTMLInputElement);
const list = find("#matches", HTMLElement);

/** @type {HTMLElement[]} */
let options = [];
let active = 0;
let searching = Promise.resolve();

/** @param {boolean} open */
function setOpen(open) {
  list.hidden = !open;
  input.ariaExpanded = String(open);
}

/** @param {number} index */
function activate(index) {
  active = (index + options.length) % options.length;
  options.forEach((option, at) => (option.ariaSelected = String(at === active)));
  options[active]?.scrollIntoView({ block: "nearest" });
}

/** @type {(color: string, text: HTMLElement, note: string, choose: () => void) => HTMLElement} */
function option(color, text, note, choose) {
  const onclick = () => {
    input.blur();
    choose();
  };
  return Object.assign(element("li", "", swatch(color), text, element("small", "", note)), { role: "option", onclick });
}

/** The summary has all names of frames and counters, so the server is not asked. */
function seriesOptions() {
  const { frames, counters, processes } = state.trace;
  const ofFrames = [...frames.entries()].filter(([, series]) => isFound(series.name));
  const ofCounters = [...counters.entries()].filter(([, counter]) => isFound(counter.name));
  const found = [
    ...ofFrames.slice(0, MAX_SERIES).map(([index, series]) => option(theme.bar, name(series.name), counted(series.count, "frame"), () => {
      state.frameSeries = index;
      changed("layout");
      selectSlowestFrame(series);
    })),
    ...ofCounters.slice(0, MAX_SERIES).map(([index, { name: text, thread, process }]) => {
      const owner = thread !== null ? ` of ${placeOf(thread)}` : processes.length > 1 ? ` of ${processName(process)}` : "";
      return option(theme.accent, name(text), `counter${owner}`, () => {
        state.foundCounter = index;
        changed("reveal-counter");
      });
    }),
  ];
  return { found, more: ofFrames.length + ofCounters.length - found.length };
}

async function search() {
  const text = input.value.trim();
  if (!text) return setOpen(false);
  const matches = await api.search(text);
  if (text !== input.value.trim()) return;
  const series = seriesOptions();
  options = [
    ...matches.functions.map(({ id, name: path, count, total, partial, tasks }) => {
      const note = `${partial ? "partial · " : ""}${counted(count, tasks ? "task" : "call")} · ${duration(total)}`;
      return option(colorOf(path), qualifiedName(path), note, () => selectSlowestCall(id, { filter: state.threadFilter }));
    }),
    ...series.found,
    ...matches.marks.map(({ name: mark, label }) => option(theme.mark, name(mark), "mark", () => selectFirstMark(label))),
  ];
  const more = matches.more + series.more;
  const nothing = "No function, frame, counter or mark has that in its name.";
  const note = !options.length ? nothing : more ? `${number(more)} more. Type on to narrow them.` : "";
  fill(list, ...options, note !== "" && element("li", "", element("small", "", note)));
  setOpen(document.activeElement === input);
  activate(0);
}

export function startSearch() {
  input.oninput = input.onfocus = () => {
    state.search = input.value;
    changed("search");
    searching = search().catch(report);
  };
  input.onblur = () => setOpen(false);
  input.onkeydown = (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") activate(active + (event.key === "ArrowDown" ? 1 : -1));
    else if (event.key === "Enter") void searching.then(() => list.hidden || options[active]?.click());
    else return;
    event.preventDefault();
  };
  // The list closes when the box loses the focus, which would be before the click.
  list.onmousedown = (event) => event.preventDefault();
  on(["search"], () => (input.value = state.search));

  const filter = find("#thread-filter", HTMLInputElement);
  filter.oninput = () => filterThreads(filter.value).catch(report);
  on(["layout"], () => (filter.value = state.threadFilter));
}

export const focusSearch = () => input.select();
