// A flame graph: each stack once, as wide as its total time or its allocations. A click widens a node to the whole.

import { element, fill, qualifiedName } from "../dom.js";
import { counted, duration, pathOf, percent, size } from "../format.js";
import { showTooltip } from "../notice.js";
import { colorOf } from "../theme.js";
import { estimate } from "./inside.js";
import { hint } from "./parts.js";

/** @import { FlameNode, Weight } from "../types.js" */

const ROW_HEIGHT = 18;
const MIN_SHARE = 0.001;

/** @type {(node: FlameNode, weight: Weight) => string} */
function amount({ total, samples }, weight) {
  if (weight === "allocations") return counted(total, "allocation");
  if (weight === "allocated-bytes") return `${size(total)} allocated`;
  return samples === null ? duration(total) : `${estimate(total)} from ${counted(samples, "sample")}`;
}

/**
 * @param {FlameNode[]} nodes Parents before their children; the first is the root.
 * @param {Weight} weight
 */
export function flameGraph(nodes, weight) {
  const graph = element("div", "flame");
  const note = hint("");
  /** @param {FlameNode} focus */
  const show = (focus) => {
    let [depth, hidden] = [0, 0];
    const boxes = nodes.flatMap((node) => {
      const left = Math.max(0, (node.offset - focus.offset) / focus.total);
      const share = Math.min(1, (node.offset + node.total - focus.offset) / focus.total) - left;
      if (share > 0 && share < MIN_SHARE) hidden++;
      if (!(share >= MIN_SHARE)) return [];
      depth = Math.max(depth, node.depth);
      const text = share > 0.35 ? node.name : pathOf(node.name).slice(share > 0.18 ? -2 : -1).join("::");
      // The tooltip has the name, so the browser's own is left out.
      const box = element("div", node.samples === null ? "" : "sampled", share > 0.04 && Object.assign(qualifiedName(text), { title: "" }));
      Object.assign(box.style, {
        left: `${left * 100}%`, width: `${share * 100}%`, top: `${node.depth * ROW_HEIGHT}px`,
        backgroundColor: node.depth ? colorOf(node.name) : "#b9c3d3", opacity: node.depth < focus.depth ? "0.55" : "",
      });
      const detail = `${amount(node, weight)} · ${percent(node.total / nodes[0].total)}${node.count ? ` · ${counted(node.count, "call")}` : ""}`;
      box.onclick = () => show(node);
      box.onpointermove = (event) => showTooltip(event, [node.name, detail]);
      return [box];
    });
    fill(graph, ...boxes);
    note.textContent = hidden ? `Too narrow to draw: ${counted(hidden, "stack")}. Click a caller to widen it.` : "";
    graph.style.height = `${(depth + 1) * ROW_HEIGHT}px`;
  };
  show(nodes[0]);
  return element("div", "", graph, note, nodes.some(({ samples }) => samples !== null) && hint("Striped boxes are estimates from samples."));
}
