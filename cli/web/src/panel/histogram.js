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
export function histogram({ count, p50, p99, max, bars }, noun, ns) {
  if (!count) return element("section", "", heading("Durations"), hint(`No ${noun} of it has a known duration.`));
  const most = Math.max(...bars.map((bar) => bar.count));
  const here = ns === null ? -1 : Math.max(0, bars.findLastIndex((bar) => bar.from <= ns));
  const flag = ns === max && count > 1 ? `this ${noun}: the slowest` : `this ${noun}`;
  const columns = bars.map((bar, index) => {
    const filled = element("div", "");
    // By the square root, or the rare slow ones could not be seen beside the usual.
    filled.style.height = bar.count ? `max(2px, ${Math.sqrt(bar.count / most) * 100}%)` : "0";
    const column = index === here
      ? element("div", index > bars.length / 2 ? "here late" : "here", filled, element("span", "", flag))
      : element("div", "", filled);
    return Object.assign(column, { title: `${duration(bar.from)} to ${duration(bar.to)}: ${counted(bar.count, noun)}` });
  });
  return element("section", "plot",
    heading(`Durations of ${counted(count, noun)}`),
    element("p", "", `median ${duration(p50)} · p99 ${duration(p99)} · max ${duration(max)}`),
    element("div", "histogram", ...columns),
    element("div", "scale", ...[bars[0].from, bars[bars.length >> 1].from, max].map((edge) => element("small", "", duration(edge)))));
}
