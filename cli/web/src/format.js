// Numbers and names as people read them.

/** @type {[number, string][]} */
const UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/** @param {number} ns */
const unitOf = (ns) => UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) ?? UNITS[3];

/**
 * Three significant digits.
 * @param {number} ns
 */
export function duration(ns) {
  const [size, unit] = unitOf(ns);
  const value = ns / size;
  return `${size === 1 || value >= 99.95 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
}

/**
 * A moment, with as many digits as tell it from one that is `step` away.
 * @param {number} ns
 * @param {number} [step]
 */
export function moment(ns, step = 1) {
  if (ns === 0) return "0";
  const [size, unit] = unitOf(ns);
  const digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  const [integer, fraction] = (ns / size).toFixed(digits).split(".");
  return `${integer}${fraction ? `.${fraction.replace(/(\d{3})(?=\d)/g, "$1\u202f")}` : ""} ${unit}`;
}

/** @param {number} value */
export const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(value) ? 21 : 6 });

/** @param {number} value */
export const roughly = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count < 1e6 ? number(count) : roughly(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(share > 0.995 || share < 0.1 ? 1 : 0)}%`;

/** The brackets in `->` and in the name of a C++ operator enclose nothing. */
const PATH_TOKEN = /\(anonymous namespace\)|\boperator(?:\(\)|[^\w\s(:]+| [\w ]+)|->|::|\w+|./gs;

/**
 * The parts of a function's path: `<a::B as c::D>::e<f::G>` gives `a`, `B` and `e`, and so does `void a::B::e<f::G>(h) const`.
 * @param {string} name
 */
export function pathOf(name) {
  const plain = name.replace(/^<(?:&(?:mut )?|dyn )?([\w:]+).*>::/, "$1::");
  if (!plain.includes("::")) return [name];
  const mayHaveReturnType = /[\w>]\(/.test(plain);
  let [path, depth, hasParameters] = [[""], 0, false];
  for (const token of plain.match(PATH_TOKEN) ?? []) {
    hasParameters ||= depth === 0 && token === "(";
    if (token === "<" || token === "(") depth++;
    else if (token === ">" || token === ")") depth = Math.max(0, depth - 1);
    else if (depth > 0) continue;
    else if (token === "::") [path, hasParameters] = [[...path, ""], false];
    else if (hasParameters) continue;
    else if (token === " " && mayHaveReturnType) path = [""];
    else path[path.length - 1] += token;
  }
  const parts = path.filter(Boolean);
  return parts.length ? parts : [name];
}

/**
 * A function's own name, between all that comes before it and all that comes after.
 * @param {string} name
 */
export function splitName(name) {
  const own = pathOf(name).at(-1) ?? name;
  let [at, depth] = [name.indexOf(own), 0];
  for (const { 0: token, index } of name.matchAll(PATH_TOKEN)) {
    if (depth === 0 && name.endsWith("::", index) && name.startsWith(own, index)) at = index;
    if (token === "<" || token === "(") depth++;
    else if (token === ">" || token === ")") depth = Math.max(0, depth - 1);
  }
  return at < 0 ? ["", name, ""] : [name.slice(0, at), own, name.slice(at + own.length)];
}

/**
 * Cuts each part of a name that is longer than `most`, so that a function's own name stays.
 * @type {(name: string, most: number) => string}
 */
export function abbreviate(name, most) {
  if (name.length <= 2 * most) return name;
  return splitName(name).map((part) => (part.length > most ? `${part.slice(0, most).toWellFormed()}…` : part)).join("");
}
