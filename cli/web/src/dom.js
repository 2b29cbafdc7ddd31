// Builds elements. Strings only ever become text nodes, so nothing in a trace can turn into markup.

import { briefName, isFreeInstance, splitName } from "./format.js";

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
 * What tells an element that can have the focus from its neighbours, also once it has been made anew.
 * @param {HTMLElement} control
 */
const identityOf = (control) => `${control.tagName} ${control.dataset.key ?? control.ariaLabel ?? control.textContent}`;

/**
 * Replaces the children. The keyboard's focus stays on the same control, or else on `parent` if that can have it.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && focused !== parent && parent.contains(focused);
  parent.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
  if (!hadFocus) return;
  const controls = [...parent.querySelectorAll("button, select, [tabindex]")].filter((control) => control instanceof HTMLElement);
  (controls.find((control) => identityOf(control) === identityOf(focused)) ?? parent).focus({ preventScroll: true });
}

/**
 * Makes a row of a table answer to a click and to Enter.
 * @type {(row: HTMLElement, action: () => void) => HTMLElement}
 */
export function clickable(row, action) {
  row.onkeydown = (event) => event.key !== "Enter" || action();
  return Object.assign(row, { tabIndex: 0, onclick: action });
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

/** A part of a name that is no longer than this takes no more room than its ellipsis would. */
const SHORTEST_CUT = 4;

/**
 * As `name`, for a function: where room is short, what stands around its own name is cut first.
 * @param {string} text
 */
export function qualifiedName(text) {
  const [path, own, rest] = splitName(briefName(text));
  /** @type {(className: string, part: string) => Child} */
  const around = (className, part) => part !== "" && element("span", part.length > SHORTEST_CUT ? className : "", part);
  const classes = isFreeInstance([path, own, rest]) ? "name parts instance" : "name parts";
  return Object.assign(element("span", classes, around("path", path), element("span", "own", own), around("rest", rest)), { title: text });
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
