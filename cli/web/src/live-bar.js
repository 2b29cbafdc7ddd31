// The bar of a trace that is followed: how its program stands, what is kept of it, and the buttons.

import { api, shown } from "./api.js";
import { find } from "./dom.js";
import { counted, duration, size } from "./format.js";
import { report, sentence, showNotice, toast } from "./notice.js";
import { lengthOf, wholeTrace } from "./state.js";

/** @import { Action, News, ProcessStatus } from "./types.js" */

/** @type {Record<News["pulse"], string>} */
const PULSES = {
  waiting: "waiting for a stream",
  growing: "recording",
  behind: "catching up",
  ended: "the recording has ended",
  silent: "nothing is being written: the program was killed, or is stopped",
};

/** @type {[string, Action, string[]][]} Each button, with the modes in which it is shown. */
const ACTIONS = [
  ["#start-stream", { start: "stream" }, ["off"]],
  ["#start-flight", { start: "flight" }, ["off"]],
  ["#snapshot", "snapshot", ["flight"]],
  ["#stop", "stop", ["stream", "flight"]],
];

/** @type {ProcessStatus | null} */
let steered = null;

/**
 * A text that is set anew would be read out again, and could not be selected.
 * @type {(selector: string, text: string) => HTMLElement}
 */
function say(selector, text) {
  const element = find(selector, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** @param {News} news */
function pulseText({ pulse, process, problem }) {
  if (problem) return problem;
  if (process?.mode === "off") return process.failure ? `recording has failed: ${process.failure}` : "recording is off";
  if (process?.mode === "flight") return "in flight mode";
  return PULSES[process && pulse !== "behind" ? "growing" : pulse];
}

/** @param {News} news */
function keptText({ edition, keptBytes }) {
  if (!edition || edition.id !== shown.edition) return null;
  const length = duration(lengthOf(wholeTrace()));
  if (edition.isSnapshot) return `The last ${length} in the rings, which overwrite what is older.`;
  if (edition.hasEarlier) return `The last ${length} are loaded.`;
  return edition.isCut ? `The last ${length}. Calls before the newest ${size(keptBytes)} were let go, and are only in the files.` : "";
}

/** @type {(news: News, page: {isFollowing: boolean, wasLetGo: boolean}) => void} */
export function showNews(news, { isFollowing, wasLetGo }) {
  const { subject, edition, process, isReachable, problem, pulse } = news;
  steered = process;
  find("#live", HTMLElement).hidden = false;
  say("#follow", isFollowing ? "Pause" : "Follow").hidden = shown.edition === null;
  const isAmiss = Boolean(problem ?? process?.failure) || (!process && pulse === "silent");
  Object.assign(say("#pulse", pulseText(news)), { className: isAmiss ? "badge warning" : "badge", title: pulseText(news) });
  const kept = wasLetGo ? "These calls have been let go. Follow the program again." : keptText(news);
  if (kept !== null) {
    say("#kept", kept);
    find("#load-earlier", HTMLElement).hidden = !edition?.hasEarlier;
  }
  find("#process", HTMLElement).hidden = !process;
  if (process) say("#process .name", `${process.program} (pid ${process.pid})`).title = process.file ?? "";
  for (const [selector, , modes] of ACTIONS) find(selector, HTMLElement).hidden = !(process && isReachable && modes.includes(process.mode));
  if (shown.edition !== null) return;
  const advice = process?.mode === "off" ? "Start a recording with the buttons above." : "Its calls show here as soon as there are any.";
  showNotice(`Waiting for ${subject}`, problem ? sentence(new Error(problem)) : advice, null);
}

/** @param {ProcessStatus} status */
function outcomeText({ saved, file, mode }) {
  if (saved) return `Saved ${counted(saved.events, "event")} in ${saved.path}`;
  return mode === "flight" ? "Recording in flight mode." : `Writing to ${file}`;
}

/** @param {{toggleFollowing: () => void, loadEarlier: () => void, refresh: () => void}} page */
export function startButtons({ toggleFollowing, loadEarlier, refresh }) {
  find("#follow", HTMLElement).onclick = toggleFollowing;
  find("#load-earlier", HTMLElement).onclick = () => {
    say("#kept", "Loading…");
    loadEarlier();
  };
  for (const [selector, action] of ACTIONS) {
    find(selector, HTMLElement).onclick = () =>
      steered && api.act(steered.pid, action).then((status) => toast(outcomeText(status)), report).finally(refresh);
  }
}
