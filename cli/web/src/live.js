// A trace that is followed: takes each new edition and scrolls with it, until the user stops to look.

import { selectNothing } from "./actions.js";
import { api, Fatal, shown } from "./api.js";
import { find } from "./dom.js";
import { showNews, startButtons } from "./live-bar.js";
import { report } from "./notice.js";
import { changed, lengthOf, on, setView, state, wholeTrace } from "./state.js";
import { threadsMatching } from "./threads.js";
import { firstFolds, firstFrameSeries } from "./url.js";

/** @import { Edition, Trace, Wish } from "./types.js" */

/** The pause between two questions, while following and while not. */
const FOLLOWING_MS = 80;
const STOPPED_MS = 500;

/** How much time is in view while following. A user's zoom changes it. */
let length = 2e9;
let isFollowing = true;
let wantsWhole = false;
/** A new edition rebuilds the labels, which would lose a click on one. */
let isPressed = false;
/** The user has scrolled, and so has chosen which threads to watch. */
let hasScrolled = false;
/** The view is being moved here, and not by the user. */
let isOurChange = false;
let endPause = () => {};

/** @param {boolean} wanted */
function setFollowing(wanted) {
  if (isFollowing === wanted) return;
  isFollowing = wanted;
  endPause();
}

export function followAgain() {
  if (shown.edition === null) return;
  selectNothing();
  setFollowing(true);
}

/**
 * What each fold is of, in words that hold from one edition to the next.
 * @param {Trace} trace
 */
const foldKeys = ({ threads, processes }) => [
  ...threads.map(({ process, tid }) => `${processes[process].pid} ${tid}`),
  ...processes.map(({ pid }) => `${pid}`),
];

/**
 * Puts `trace` in the place of the one that is shown, with the user's choices.
 * @type {(edition: number, trace: Trace, filtered: Set<number> | null) => void}
 */
function replaceTrace(edition, trace, filtered) {
  const before = shown.edition === null ? null : state.trace;
  const folds = new Map(before ? foldKeys(before).map((key, index) => [key, state.folds[index]]) : []);
  const chosen = before?.frames[state.frameSeries];
  shown.edition = edition;
  Object.assign(state, { trace, filtered, selection: null, links: null, revealed: null, foundCounter: null });
  const usualFolds = firstFolds();
  state.folds = foldKeys(trace).map((key, index) => folds.get(key) ?? usualFolds[index]);
  const series = trace.frames.findIndex(({ name, guards }) => name === chosen?.name && guards === chosen.guards);
  state.frameSeries = series >= 0 ? series : firstFrameSeries();
}

/**
 * @param {Edition} edition
 * @param {() => boolean} isStillWanted
 * @param {() => void} startWorkspace
 */
async function show({ id }, isStillWanted, startWorkspace) {
  const [filter, isFirst] = [state.threadFilter, shown.edition === null];
  const [trace, filtered] = await Promise.all([api.trace(id), threadsMatching(filter, id)]);
  if (!isStillWanted() || filter !== state.threadFilter) return;
  replaceTrace(id, trace, filtered);
  const { from, to } = wholeTrace();
  if (isFollowing) state.view = { from: Math.max(from, to - length), to };
  if (isFirst) startWorkspace();
  changed("trace");
  changed("layout");
  withoutTheUser(() => setView(state.view));
}

/** @param {() => void} move */
function withoutTheUser(move) {
  isOurChange = true;
  move();
  isOurChange = false;
}

function stopWhenTheUserLooks() {
  on(["view", "selection"], () => isOurChange || setFollowing(false));
  on(["scroll"], () => (hasScrolled ||= !isOurChange));
  on(["view"], () => isOurChange || (length = lengthOf(state.view)));
  addEventListener("pointerdown", ({ target }) => {
    isPressed = true;
    // Ids and lists there are of one edition. The names beside the tracks only fold.
    if (target instanceof Element && target.closest("#workspace") && !target.closest(".label, #axis .gutter")) setFollowing(false);
  }, { capture: true });
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (isPressed = false));
  find("#panel", HTMLElement).addEventListener("wheel", () => setFollowing(false), { passive: true });
  find("#search", HTMLElement).addEventListener("focus", () => setFollowing(false));
}

/** @param {() => void} startWorkspace Called when there first is something to show. */
async function takeNews(startWorkspace) {
  /** @type {Wish} */
  const wish = wantsWhole ? "whole" : isFollowing || shown.edition === null ? "newest" : { hold: shown.edition };
  wantsWhole = false;
  const news = await api.news(wish);
  const isStillWanted = () => (wish === "whole" ? !isFollowing : shown.edition === null || (isFollowing && !isPressed));
  if (news.edition && news.edition.id !== shown.edition) await show(news.edition, isStillWanted, startWorkspace);
  if (isFollowing && !isPressed && !hasScrolled) withoutTheUser(() => changed("reveal-work"));
  showNews(news, { isFollowing, wasLetGo: typeof wish === "object" && !news.edition });
}

/** @param {() => void} startWorkspace */
export async function startLive(startWorkspace) {
  stopWhenTheUserLooks();
  startButtons({
    toggleFollowing: () => (isFollowing ? setFollowing(false) : followAgain()),
    loadEarlier() {
      wantsWhole = true;
      setFollowing(false);
      endPause();
    },
    refresh: () => endPause(),
  });
  for (;;) {
    const wasFollowing = isFollowing;
    try {
      await takeNews(startWorkspace);
    } catch (error) {
      if (error instanceof Fatal) throw error;
      report(/** @type {Error} */ (error));
    }
    if (wantsWhole || wasFollowing !== isFollowing) continue;
    await new Promise((resolve) => {
      endPause = () => resolve(null);
      setTimeout(resolve, isFollowing ? FOLLOWING_MS : STOPPED_MS);
    });
    // Nobody sees a hidden tab, and an edition costs the server, and in flight mode the program, some work.
    if (document.hidden && isFollowing) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
