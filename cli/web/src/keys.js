// The keys, and the dialog that lists them. Both come from one table.

import { copyLink, foldAll, selectNothing, step, stepAlongLink, zoomToSelection } from "./actions.js";
import { element, fill, find } from "./dom.js";
import { followAgain } from "./live.js";
import { pointer } from "./pointer.js";
import { focusSearch } from "./search.js";
import { changed, pan, scrollTo, select, selectedRange, setView, state, wholeTrace, zoom } from "./state.js";
import { switchTheme } from "./theme.js";

/** @typedef {{keys: Record<string, () => void>, does: string}} Binding */

const dialog = find("#keys", HTMLDialogElement);

/**
 * What a held key does in so many seconds. These go by position, so that WASD has its shape on any layout.
 * @type {Record<string, (seconds: number) => void>}
 */
const MOTIONS = {
  KeyW: (seconds) => zoom(Math.exp(-5 * seconds), pointer.share),
  KeyS: (seconds) => zoom(Math.exp(5 * seconds), pointer.share),
  KeyA: (seconds) => pan(-1.2 * seconds),
  KeyD: (seconds) => pan(1.2 * seconds),
};
const TAP_SECONDS = 0.04;

function clear() {
  if (state.selection) return selectNothing();
  state.search = "";
  changed("search");
}

const selectAsRange = () => select({ kind: "range", range: selectedRange() ?? state.view, thread: null });

/** @type {Record<string, Binding[]>} */
const BINDINGS = {
  Move: [
    { keys: { "←": () => pan(-0.2), "→": () => pan(0.2) }, does: "Pan a step" },
    { keys: { "↑": () => scrollTo(state.scroll - 72), "↓": () => scrollTo(state.scroll + 72) }, does: "Scroll the threads" },
    { keys: { F: zoomToSelection }, does: "Fit the selection" },
    { keys: { 0: () => setView(wholeTrace()) }, does: "Show the whole trace" },
    { keys: { End: followAgain }, does: "Follow a running program again" },
  ],
  Select: [
    { keys: { P: () => step("previous"), N: () => step("next") }, does: "Previous or next of the same name" },
    { keys: { M: () => step("slowest") }, does: "Slowest of the same name" },
    { keys: { "[": () => step("previous-poll"), "]": () => step("next-poll") }, does: "Previous or next poll of the task" },
    { keys: { "{": () => step("first-poll"), "}": () => step("task") }, does: "The task’s first poll, or the whole task" },
    { keys: { ",": () => stepAlongLink("back"), ".": () => stepAlongLink("forward") }, does: "Back or forward along a wake or a flow" },
    { keys: { U: () => step("caller") }, does: "Up to the caller" },
    { keys: { R: selectAsRange }, does: "The selection or the view, as a range" },
    { keys: { Esc: clear }, does: "Clear the selection, then the search" },
  ],
  Page: [
    { keys: { "/": focusSearch }, does: "Search" },
    { keys: { C: foldAll }, does: "Collapse or expand every thread" },
    { keys: { L: copyLink }, does: "Copy a link to this view" },
    { keys: { T: switchTheme }, does: "Light or dark" },
    { keys: { "?": () => dialog.showModal() }, does: "This list" },
  ],
};

const GESTURES = [
  ["Wheel", "Zoom at the pointer"],
  ["Shift + wheel", "Scroll the threads"],
  ["Drag", "Pan; on the overview, zoom"],
  ["Shift + drag", "Select a range; so does a drag on the axis"],
  ["Click", "Select a call, task, frame or mark"],
  ["Double click", "Zoom to it"],
];

/** @type {Record<string, string>} */
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", End: "End" };

function fillDialog() {
  /** @type {(keys: string[], does: string) => HTMLElement[]} */
  const row = (keys, does) => [element("dt", "", ...keys.map((key) => element("kbd", "", key))), element("dd", "", does)];
  /** @type {(title: string, rows: HTMLElement[]) => HTMLElement} */
  const group = (title, rows) => element("section", "", element("h2", "", title), element("dl", "", ...rows));
  const held = [...row(["W", "S"], "Zoom in or out"), ...row(["A", "D"], "Pan left or right")];
  fill(dialog,
    ...Object.entries(BINDINGS).map(([title, bindings]) =>
      group(title, [...(title === "Move" ? held : []), ...bindings.flatMap(({ keys, does }) => row(Object.keys(keys), does))])),
    group("Mouse", GESTURES.flatMap(([gesture, does]) => [element("dt", "", gesture), element("dd", "", does)])));
}

/** @type {Set<string>} */
const held = new Set();

/** @param {string} code */
function hold(code) {
  if (held.has(code)) return;
  held.add(code);
  MOTIONS[code](TAP_SECONDS);
  let last = performance.now();
  const move = () => {
    if (!held.has(code)) return;
    const now = performance.now();
    MOTIONS[code](Math.min(now - last, 100) / 1000);
    last = now;
    requestAnimationFrame(move);
  };
  requestAnimationFrame(move);
}

export function startKeys() {
  fillDialog();
  dialog.onclick = () => dialog.close();
  find("#show-keys", HTMLElement).onclick = () => dialog.showModal();
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
  addEventListener("keydown", (event) => {
    const { target, key, code } = event;
    // A list keeps the keys that move in it, and leaves the letters to the page.
    if (target instanceof HTMLInputElement || (target instanceof HTMLSelectElement && key.length > 1)) {
      if (key !== "Escape") return;
      // Firefox would empty the box.
      event.preventDefault();
      return target.blur();
    }
    if (dialog.open) return key === "?" && dialog.close();
    // Some layouts type brackets with AltGr, which Windows reports as Ctrl and Alt.
    if (event.metaKey || (event.ctrlKey !== event.altKey && /^\w/.test(key))) return;
    const name = KEY_NAMES[key] ?? key.toUpperCase();
    const action = code in MOTIONS ? () => hold(code) : Object.values(BINDINGS).flat().find(({ keys }) => name in keys)?.keys[name];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
