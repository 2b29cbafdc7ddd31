// A table of functions that sorts by any column.

import { button, clickable, element, fill } from "../dom.js";
import { duration, number, roughly } from "../format.js";
import { calleeWarning, functionName, hint, meter } from "./parts.js";

/** @import { FunctionRow } from "../types.js" */
/** @typedef {"count" | "total" | "self" | "max"} Column */

const MAX_ROWS = 200;
const TASKS = "Each task counts once. The slowest is from first poll to end; total and self are the time in polls.";

/** @type {[Column, string, (value: number) => string][]} */
const COLUMNS = [
  ["count", "Calls", (count) => (count < 1e6 ? number(count) : roughly(count))],
  ["max", "Slowest", duration],
  ["total", "Total", duration],
  ["self", "Self", duration],
];

/** @type {(functions: FunctionRow[], choose: (id: number) => void) => HTMLElement} */
export function functionTable(functions, choose) {
  const table = element("div", "");
  /** @param {Column} by */
  const sort = (by) => {
    const sorted = functions.toSorted((a, b) => b[by] - a[by]).slice(0, MAX_ROWS);
    const heads = COLUMNS.map(([column, text]) =>
      Object.assign(element("th", "", button(text, "Sort by this", () => sort(column))), { ariaSort: column === by ? "descending" : null }));
    const rows = sorted.map((row) => clickable(element("tr", "",
      element("td", "", functionName(row.name, row.partial,
        calleeWarning(row), row.tasks && Object.assign(element("small", "", "async"), { title: TASKS }))),
      ...COLUMNS.map(([column, , format]) => {
        // A function without a whole call has no durations.
        const text = row.count || row[column] ? format(row[column]) : "–";
        return element("td", "", column === "count" && row.atLeast ? `≥ ${format(row.count)}` : text);
      }),
      element("td", "", meter(row[by] / sorted[0][by]))), () => choose(row.id)));
    fill(table,
      element("table", "",
        element("thead", "", element("tr", "", element("th", "", "Function"), ...heads, element("th", "share"))),
        element("tbody", "", ...rows)),
      functions.length > MAX_ROWS && hint(`These are the first ${MAX_ROWS}. Search finds the others.`));
  };
  sort("self");
  return table;
}
