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

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB", "TiB"][power - 1]}` : `${bytes} B`;
}

/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(share > 0.995 || share < 0.1 ? 1 : 0)}%`;

/** The brackets in `->` and in the name of a C++ operator enclose nothing. */
const PATH_TOKEN = /\(anonymous namespace\)|\boperator(?:\(\)|[^\w\s(:]+| [\w ]+)|->|::|\w+|./gs;

/** A name that is longer than this is shown without the paths in its brackets. */
const LONG_NAME = 40;
const MAX_REMEMBERED = 20_000;

/** @type {Map<string, string[]>} Every painting asks for the same names again. */
const paths = new Map();

/**
 * Each token of a name, with its place and the number of brackets around it. A bracket is outside itself.
 * @param {string} name
 */
function* tokensOf(name) {
  let depth = 0;
  for (const { 0: token, index } of name.matchAll(PATH_TOKEN)) {
    if (token === ">" || token === ")") depth = Math.max(0, depth - 1);
    yield { token, index, depth };
    if (token === "<" || token === "(") depth++;
  }
}

/**
 * `a::B::e` for `<&a::B<C> as d::D>::e`. A type without a path, such as a slice, gives way to its trait.
 * @param {string} name
 */
function withoutOwner(name) {
  if (!name.startsWith("<")) return name;
  const tokens = [...tokensOf(name)];
  const end = tokens.find(({ depth, index }) => depth === 0 && index > 0)?.index ?? name.length;
  const split = tokens.find(({ token, depth, index }) => token === "as" && depth === 1 && index < end)?.index;
  const type = name.slice(1, split === undefined ? end : split - 1).replace(/^(?:&|mut |dyn )+/, "");
  return (/^[\w<]/.test(type) || split === undefined ? type : name.slice(split + 3, end)) + name.slice(end + 1);
}

/** @param {string} name */
function findPath(name) {
  // The second step is for a type that is declared in a method.
  const plain = withoutOwner(withoutOwner(name));
  if (!plain.includes("::")) return [name];
  const mayHaveReturnType = /[\w>]\(/.test(plain) && !name.startsWith("<");
  let [path, hasParameters] = [[""], false];
  for (const { token, index, depth } of tokensOf(plain)) {
    hasParameters ||= depth === 0 && token === "(";
    if (depth > 0 || "<>()".includes(token)) continue;
    else if (token === "::" && plain[index + 2] === "<") continue;
    // A closure is known only by the function that it is in.
    else if (token === "::" && plain[index + 2] === "{") [path[path.length - 1], hasParameters] = [`${path.at(-1)}::`, false];
    else if (token === "::") [path, hasParameters] = [[...path, ""], false];
    else if (hasParameters) continue;
    else if (token === " " && mayHaveReturnType) path = [""];
    else path[path.length - 1] += token;
  }
  const parts = path.filter(Boolean);
  return parts.length ? parts : [name];
}

/**
 * The parts of a function's path: `<a::B as c::D>::e<f::G>` gives `a`, `B` and `e`, and so does `void a::B::e<f::G>(h) const`.
 * @param {string} name
 */
export function pathOf(name) {
  if (paths.size >= MAX_REMEMBERED) paths.clear();
  const path = paths.get(name) ?? findPath(name);
  paths.set(name, path);
  return path;
}

/**
 * A long name without the paths in its brackets: `<Vec<Item> as Clone>::clone`. A closure keeps its function.
 * @param {string} name
 */
export function briefName(name) {
  const start = name.search(/[<(]/);
  if (name.length <= LONG_NAME || start < 0) return name;
  return name.slice(0, start) + name.slice(start).replace(/(?<![\w:])(?:\w+::)+(?=\w)/g, "");
}

/**
 * Whether the parts from `splitName` are those of a free function's instance. As with `drop_in_place`, its arguments
 * then say more than its module.
 * @param {string[]} parts
 */
export const isFreeInstance = ([before, , rest]) => rest.startsWith("::<") && !before.startsWith("<");

/**
 * What to write on a box of a function, from the most telling to the shortest.
 * @param {string} name
 */
export function wordingsOf(name) {
  const [path, brief] = [pathOf(name), briefName(name)];
  const parts = splitName(brief);
  const instance = isFreeInstance(parts) ? [parts.slice(1).join("")] : [];
  return [brief, ...instance, path.slice(-2).join("::"), path.slice(-1).join()];
}

/**
 * A function's own name, between all that comes before it and all that comes after.
 * @param {string} name
 */
export function splitName(name) {
  const last = pathOf(name).at(-1) ?? name;
  // Generic arguments may stand between a function and its closure.
  const own = name.includes(last) ? last : last.split("::")[0];
  let at = name.indexOf(own);
  for (const { index, depth } of tokensOf(name)) {
    if (depth === 0 && name.endsWith("::", index) && name.startsWith(own, index)) at = index;
  }
  return at < 0 ? ["", name, ""] : [name.slice(0, at), own, name.slice(at + own.length)];
}

/**
 * Cuts each part of a name that is longer than `most`, so that a function's own name stays.
 * @type {(name: string, most: number) => string}
 */
export function abbreviate(name, most) {
  if (name.length <= 2 * most) return name;
  return splitName(briefName(name)).map((part) => (part.length > most ? `${part.slice(0, most).toWellFormed()}…` : part)).join("");
}
