// Builds elements. Strings only ever become text nodes, so nothing in a trace can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/**
 * @param {string} text
 * @param {string} title
 * @param {() => void} action
 */
export function button(text, title, action) {
  return Object.assign(element("button", "", text), { title, onclick: action });
}

/**
 * A name that may be cut short, and shows in full on hovering.
 * @param {string} text
 */
export function name(text) {
  return Object.assign(element("span", "name", text), { title: text });
}

/** @param {string} color */
export function swatch(color) {
  const made = element("span", "swatch");
  made.style.background = color;
  return made;
}

/**
 * @template {HTMLElement} Type
 * @param {string} selector
 * @param {new () => Type} type
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

const CLICK_SLACK = 3;

/**
 * Follows a press until its release. One that hardly moves is a click.
 * @param {PointerEvent} press
 * @param {{move: (event: PointerEvent) => void, release?: () => void, click?: () => void}} handlers
 */
export function follow(press, { move, release, click }) {
  const listening = new AbortController();
  const options = { signal: listening.signal };
  let dragged = false;
  /** @param {PointerEvent} event */
  const moved = (event) => {
    dragged ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > CLICK_SLACK;
    if (dragged) move(event);
  };
  /** @param {PointerEvent} event */
  const ended = (event) => {
    listening.abort();
    if (dragged) release?.();
    else if (event.type === "pointerup") click?.();
  };
  addEventListener("pointermove", moved, options);
  addEventListener("pointerup", ended, options);
  addEventListener("pointercancel", ended, options);
}
