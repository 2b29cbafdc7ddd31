// A table of functions that sorts by any column.

import { button, clickable, element, fill } from "../dom.js";
import { duration, number, roughly, size } from "../format.js";
import { changed, state } from "../state.js";
import { calleeWarning, functionName, hint, MARKS, meter } from "./parts.js";

/** @import { FunctionRow, Group } from "../types.js" */
/** @typedef {"count" | "total" | "self" | "max" | "allocations" | "allocated_bytes"} Column */

const MAX_ROWS = 200;
/** Beside a name of up to this length there is room for one warning in words. */
const SHORT_NAME = 24;
const TASKS = "Each task counts once. The slowest is from first poll to end; total and self are the time in polls.";

/** @param {number} count */
const brief = (count) => (count < 1e6 ? number(count) : roughly(count));

/** @type {[Column, string, (value: number) => string][]} */
const COLUMNS = [
  ["count", "Calls", brief],
  ["max", "Slowest", duration],
  ["total", "Total", duration],
  ["self", "Self", duration],
];

/** @type {typeof COLUMNS} */
const ALLOCATION_COLUMNS = [["allocations", "Allocs", brief], ["allocated_bytes", "Bytes", size]];

/** @type {(row: FunctionRow, column: Column) => number} */
const valueOf = (row, column) => row[column] ?? 0;

/** @type {[Group | null, string, string][]} Each with its entry in the list, and the title of the table's names. */
const GROUPS = [[null, "By function", "Function"], ["generic", "By generic", "Generic"], ["crate", "By crate", "Crate"]];

const chosenGroup = () => GROUPS.findIndex(([group]) => group === state.group);

export function groupChooser() {
  const chooser = element("select", "", ...GROUPS.map(([, text]) => element("option", "", text)));
  chooser.title = "Add up the instances of each generic function, or the functions of each crate";
  chooser.ariaLabel = "Group";
  chooser.selectedIndex = chosenGroup();
  chooser.onchange = () => {
    [state.group] = GROUPS[chooser.selectedIndex];
    changed("group");
  };
  return chooser;
}

/** @param {FunctionRow} row */
function lacksRoom({ name, partial, partialCallees }) {
  const warnings = Number(partial) + Number(partialCallees !== null);
  return warnings > (name.length > SHORT_NAME ? 0 : 1);
}

/** @type {(functions: FunctionRow[], choose: (id: number) => void) => HTMLElement} */
export function functionTable(functions, choose) {
  const isCrowded = functions.some(lacksRoom);
  const table = element("div", isCrowded ? "crowded" : "");
  const legend = isCrowded ? Object.entries(MARKS).map(([text, mark]) => element("small", "", `${mark} ${text}`)) : [];
  const columns = state.trace.hasAllocations ? [...COLUMNS, ...ALLOCATION_COLUMNS] : COLUMNS;
  /** @param {Column} by */
  const sort = (by) => {
    const sorted = functions.toSorted((a, b) => valueOf(b, by) - valueOf(a, by)).slice(0, MAX_ROWS);
    const heads = columns.map(([column, text]) =>
      Object.assign(element("th", "", button(text, "Sort by this", () => sort(column))), { ariaSort: column === by ? "descending" : null }));
    const rows = sorted.map((row) => clickable(element("tr", "",
      element("td", "", functionName(row.name, row.partial,
        calleeWarning(row), row.tasks && Object.assign(element("small", "", "async"), { title: TASKS }))),
      ...columns.map(([column, , format]) => {
        // A function without a whole call has no durations.
        const text = row.count || row[column] ? format(valueOf(row, column)) : "–";
        return element("td", "", column === "count" && row.atLeast ? `≥ ${format(row.count)}` : text);
      }),
      element("td", "", meter(valueOf(row, by) / valueOf(sorted[0], by)))), () => choose(row.id)));
    fill(table,
      element("table", "",
        element("thead", "", element("tr", "", element("th", "", GROUPS[chosenGroup()][2], ...legend), ...heads, element("th", "share"))),
        element("tbody", "", ...rows)),
      sorted.some((row) => row.tasks) && hint(`async: ${TASKS}`),
      functions.length > MAX_ROWS && hint(`These are the first ${MAX_ROWS}. Search finds the others.`));
  };
  sort("self");
  return table;
}
