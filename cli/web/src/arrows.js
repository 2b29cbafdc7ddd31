// The links of the selection, as arrows between the rows of their calls.

import { theme } from "./theme.js";

/** @import { Surface } from "./surface.js" */
/** @import { Link, LinkEnd } from "./types.js" */

const HEAD = 6;
/** An arrow sets out and arrives level, so one between calls at the same time bulges by this much. */
const LEAST_BEND = 18;
/** A canvas does not draw curves whose ends are very far off. */
const FAR = 10_000;

/**
 * A wake is solid, and a flow is dashed.
 * @type {(surface: Surface, links: Link[], yOf: (end: LinkEnd) => number | null) => void}
 */
export function paintArrows(surface, links, yOf) {
  const { pen } = surface;
  /** @param {LinkEnd} end */
  const xOf = ({ time }) => Math.max(-FAR, Math.min(surface.xOf(time), surface.width + FAR));
  Object.assign(pen, { strokeStyle: theme.text, fillStyle: theme.text, lineWidth: 1.25, globalAlpha: 0.85 });
  for (const { kind, from, to } of links) {
    const [left, right, fromY, toY] = [xOf(from), xOf(to), yOf(from), yOf(to)];
    if (fromY === null || toY === null || right < 0 || left > surface.width) continue;
    const bend = Math.max(LEAST_BEND, (right - left) / 3);
    pen.setLineDash(kind === "flow" ? [5, 3] : []);
    pen.beginPath();
    pen.moveTo(left, fromY);
    pen.bezierCurveTo(left + bend, fromY, right - HEAD - bend, toY, right - HEAD, toY);
    pen.stroke();
    pen.beginPath();
    pen.arc(left, fromY, 2.5, 0, 2 * Math.PI);
    pen.moveTo(right, toY);
    pen.lineTo(right - HEAD, toY - HEAD / 2);
    pen.lineTo(right - HEAD, toY + HEAD / 2);
    pen.fill();
  }
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}
