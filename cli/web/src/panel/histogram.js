// Where one duration stands among the others of its function, or of its frames.

import { element } from "../dom.js";
import { counted, duration } from "../format.js";
import { heading, hint } from "./parts.js";

/** @import { Distribution } from "../types.js" */

/**
 * @param {Distribution} distribution
 * @param {string} noun
 * @param {number | null} ns The duration to point out, if it is known.
 */
export function histogram({ count, p50, p99, max, bins }, noun, ns) {
  if (!count) return element("section", "", heading("Durations"), hint(`No ${noun} of it has a known duration.`));
  const most = Math.max(...bins.map((bin) => bin.count));
  const here = ns === null ? -1 : bins.findLastIndex((bin, index) => !index || bin.from_ns < ns);
  const flag = ns === max && count > 1 ? `this ${noun}: the slowest` : `this ${noun}`;
  const columns = bins.map((bin, index) => {
    const filled = element("div", "");
    // By the square root, or the rare slow ones could not be seen beside the usual.
    filled.style.height = bin.count ? `max(2px, ${Math.sqrt(bin.count / most) * 100}%)` : "0";
    const column = index === here
      ? element("div", index > bins.length / 2 ? "here late" : "here", filled, element("span", "", flag))
      : element("div", "", filled);
    return Object.assign(column, { title: `${duration(bin.from_ns)} to ${duration(bin.to_ns)}: ${counted(bin.count, noun)}` });
  });
  return element("section", "plot",
    heading(`Durations of ${counted(count, noun)}`),
    element("p", "", `median ${duration(p50)} · p99 ${duration(p99)} · max ${duration(max)}`),
    element("div", "histogram", ...columns),
    element("div", "scale", ...[bins[0].from_ns, bins[bins.length >> 1].from_ns, max].map((edge) => element("small", "", duration(edge)))));
}
