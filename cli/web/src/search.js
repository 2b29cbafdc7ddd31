// The search box, and the box that filters threads.

import { selectFirstMark, selectSlowestCall } from "./actions.js";
import { api } from "./api.js";
import { element, fill, find, name, swatch } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { report } from "./notice.js";
import { changed, on, state } from "./state.js";
import { colorOf, theme } from "./theme.js";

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

/** @type {(color: string, text: string, note: string, choose: () => void) => HTMLElement} */
function option(color, text, note, choose) {
  const onclick = () => {
    input.blur();
    choose();
  };
  return Object.assign(element("li", "", swatch(color), name(text), element("small", "", note)), { role: "option", onclick });
}

async function search() {
  const text = input.value.trim();
  if (!text) return setOpen(false);
  const { functions, marks, more } = await api.search(text);
  if (text !== input.value.trim()) return;
  options = [
    ...functions.map(({ id, name, count, total, partial }) =>
      option(colorOf(name), name, `${partial ? "partial · " : ""}${counted(count, "call")} · ${duration(total)}`, () => selectSlowestCall(id))),
    ...marks.map(({ name, label }) => option(theme.mark, name, "mark", () => selectFirstMark(label))),
  ];
  const note = !options.length ? "No function or mark has that in its name." : more ? `${number(more)} more. Type on to narrow them.` : "";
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
  filter.oninput = () => {
    state.threadFilter = filter.value;
    changed("layout");
  };
  on(["layout"], () => (filter.value = state.threadFilter));
}

export const focusSearch = () => input.select();
