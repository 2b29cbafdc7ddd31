// The critical path of the selection, as one lane under the time axis.

import { selectItem } from "./actions.js";
import { find } from "./dom.js";
import { duration, wordingsOf } from "./format.js";
import { HOW_TEXTS } from "./links.js";
import { showTooltip } from "./notice.js";
import { fit } from "./paint.js";
import { on, selectedItem, state } from "./state.js";
import { Surface } from "./surface.js";
import { colorOf, theme } from "./theme.js";

/** @import { PathStep } from "./types.js" */

const MARGIN = 3;

/** @type {(surface: Surface, step: PathStep) => void} */
function paintStep(surface, { start, end, how, name }) {
  const [left, right] = [Math.max(0, surface.xOf(start)), Math.min(surface.width, surface.xOf(end))];
  if (right < left) return;
  // Time in which nothing ran is paler.
  surface.pen.globalAlpha = how === "awaiting" ? 0.6 : 1;
  const color = name === null ? (how === "own" ? theme.bar : theme.line) : colorOf(name);
  surface.box(color, left, right - 1, MARGIN, surface.height - 2 * MARGIN);
  surface.pen.globalAlpha = 1;
  const text = fit(surface, name === null ? [how] : wordingsOf(name), right - left - 2 * MARGIN);
  if (text) surface.text(name === null ? theme.text : theme.ink, text, left + MARGIN, surface.height / 2);
}

/** @param {Surface} surface */
function paint(surface) {
  const steps = state.links?.path ?? [];
  for (const step of steps) paintStep(surface, step);
  const hint = selectedItem() ? state.links && "It waited for no linked work." : "Select a frame, a task or a call to see what it waited for.";
  if (hint && !steps.length) surface.text(theme.muted, hint, 8, surface.height / 2);
}

export function startPath() {
  const showIfLinked = () => (find("#path", HTMLElement).hidden = !state.trace.hasLinks);
  showIfLinked();
  on(["trace"], showIfLinked);
  const canvas = find("#path canvas", HTMLCanvasElement);
  /** @type {Surface} */
  const surface = new Surface(canvas, () => state.view, () => paint(surface));
  on(["view", "links", "theme"], surface.repaint);
  /** @param {MouseEvent} event */
  const stepAt = (event) => {
    const time = surface.nsAt(surface.pointOf(event).x);
    return state.links?.path.find(({ start, end }) => start <= time && time < end);
  };
  canvas.onpointermove = (event) => {
    const step = stepAt(event);
    showTooltip(event, step ? [step.name ?? step.how, `${duration(step.end - step.start)}: ${HOW_TEXTS[step.how]}`] : null);
  };
  canvas.onclick = (event) => {
    const item = stepAt(event)?.item;
    if (typeof item === "number") selectItem(item, "reveal");
  };
}
