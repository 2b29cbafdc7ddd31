// Light and dark, and the colour of each function.

import { changed } from "./state.js";

/** @typedef {{css: string, red: number, green: number, blue: number}} Color */

const VARIABLES = /** @type {const} */ ([
  "ground", "raised", "band", "line", "grid", "text", "muted", "ink", "level", "accent", "wash", "veil",
  "bar", "slow", "mark", "running", "preempted", "blocked", "loss", "sans",
]);
const STORED = "flightline-theme";
const HUES = 16;
const SHADES = 5;
const MAX_REMEMBERED = 20_000;

/** The style sheet's variables, for the canvases. */
export const theme = /** @type {Record<typeof VARIABLES[number], string>} */ ({});

/** @type {Color[]} */
const palette = [];
/** @type {Map<string, Color>} */
const colors = new Map();
export const isDark = () => document.documentElement.dataset.theme === "dark";

/** @param {boolean} dark */
function apply(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  for (const variable of VARIABLES) theme[variable] = style.getPropertyValue(`--${variable}`);
  palette.length = 0;
  colors.clear();
  changed("theme");
}

/** Follows the system until the user chooses. */
export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const choose = () => apply((localStorage.getItem(STORED) ?? (system.matches ? "dark" : "light")) === "dark");
  system.addEventListener("change", choose);
  choose();
}

export function switchTheme() {
  localStorage.setItem(STORED, isDark() ? "light" : "dark");
  apply(!isDark());
}

/**
 * FNV-1a, with its high bits folded down.
 * @param {string} text
 */
function hash(text) {
  let value = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 0x01000193);
  return (value ^ (value >>> 15)) >>> 0;
}

/** @type {(hue: number, shade: number) => Color} */
function mix(hue, shade) {
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true }));
  const [lightness, chroma] = isDark() ? [0.73, 0.11] : [0.82, 0.095];
  const degrees = (hue * 360) / HUES + (shade - 2) * 4;
  // A yellow that is no lighter than the other hues looks like mud.
  const yellow = Math.exp(-(((degrees - 100) / 40) ** 2));
  pen.fillStyle = `oklch(${lightness + (shade - 2) * 0.023 + yellow * 0.09} ${chroma} ${degrees - yellow * 14})`;
  pen.fillRect(0, 0, 1, 1);
  const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
  return { css: `rgb(${red},${green},${blue})`, red, green, blue };
}

/**
 * The whole name gives both, so that the functions of one module differ, and each has one colour in every trace.
 * @param {string} name
 */
export function tintOf(name) {
  const tint = hash(name) % (HUES * SHADES);
  return { hue: tint % HUES, shade: Math.floor(tint / HUES) };
}

/** @param {string} name */
export function paintOf(name) {
  let color = colors.get(name);
  if (!color) {
    const { hue, shade } = tintOf(name);
    color = palette[hue * SHADES + shade] ??= mix(hue, shade);
    if (colors.size >= MAX_REMEMBERED) colors.clear();
    colors.set(name, color);
  }
  return color;
}

/** @param {string} name */
export const colorOf = (name) => paintOf(name).css;
