// The details under the timeline: what is selected, or the trace as a whole.

import { fill, find, follow } from "../dom.js";
import { on, state } from "../state.js";
import { callView } from "./call.js";
import { frameView } from "./frame.js";
import { rangeView } from "./range.js";
import { instantView, traceView } from "./summary.js";
import { taskView } from "./task.js";

/** @param {AbortSignal} signal Tells a view that is still loading that nobody waits for it. */
function view(signal) {
  const { selection } = state;
  if (!selection) return traceView(signal);
  if (selection.kind === "range") return rangeView(selection.range, selection.thread, signal);
  const { item } = selection;
  switch (item.kind) {
    case "call": return callView(item, signal);
    case "task": return taskView(item, signal);
    case "frame": return frameView(item, signal);
    case "mark": case "interval": return instantView(item);
  }
}

export function startPanel() {
  const panel = find("#panel", HTMLElement);
  let shown = new AbortController();
  on(["trace", "selection", "group", "theme"], () => {
    shown.abort();
    shown = new AbortController();
    fill(panel, ...view(shown.signal));
  });
  find("#splitter", HTMLElement).onpointerdown = (press) => {
    const height = panel.offsetHeight;
    press.preventDefault();
    follow(press, { move: (event) => (panel.style.height = `${Math.max(0, height + press.clientY - event.clientY)}px`) });
  };
}
