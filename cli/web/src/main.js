// Waits for the index, then starts each part of the page.

import { copyLink, foldAll, selectNothing } from "./actions.js";
import { api } from "./api.js";
import { find } from "./dom.js";
import { counted, duration, percent } from "./format.js";
import { startKeys } from "./keys.js";
import { startLinks } from "./links.js";
import { startLive } from "./live.js";
import { report, showNotice, showWorkspace, startTooltip } from "./notice.js";
import { startFrameChart, startOverview } from "./overview.js";
import { startPanel } from "./panel/panel.js";
import { startPath } from "./path.js";
import { startPointer } from "./pointer.js";
import { startSearch } from "./search.js";
import { on, state } from "./state.js";
import { startTheme, switchTheme } from "./theme.js";
import { Timeline } from "./timeline.js";
import { keepAddress, restore, traceTitle } from "./url.js";

const POLL_MS = 150;

/** Says whether the trace is live. */
async function waitForIndex() {
  let status = await api.status();
  for (; status.state === "loading"; status = await api.status()) {
    showNotice("Reading the trace", percent(status.progress), status.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  return status.state === "live";
}

function fillBar() {
  const { files, start, duration: end, events, threads, warnings } = state.trace;
  const title = traceTitle();
  document.title = `${title} – Flightline`;
  Object.assign(find("#title", HTMLElement), { textContent: title, title: files.join("\n") });
  find("#totals", HTMLElement).textContent = [duration(end - start), counted(events, "event"), counted(threads.length, "thread")].join(" · ");
  Object.assign(find("#warnings", HTMLElement), {
    hidden: !warnings.length, textContent: counted(warnings.length, "warning"), onclick: () => selectNothing(),
  });
}

function startWorkspace() {
  showWorkspace();
  startFrameChart();
  startOverview();
  startLinks();
  startPath();
  startSearch();
  startPanel();
  startKeys();
  startPointer(new Timeline());
  startTooltip();
  find("#copy-link", HTMLElement).onclick = copyLink;
  find("#fold", HTMLElement).onclick = foldAll;
}

async function start() {
  startTheme();
  find("#theme", HTMLElement).onclick = switchTheme;
  addEventListener("grown", () => (find("#grown", HTMLElement).hidden = false));
  on(["trace"], fillBar);
  if (await waitForIndex()) return startLive(startWorkspace);
  state.trace = await api.trace(null);
  fillBar();
  if (!state.trace.threads.length || !(state.trace.events || state.trace.droppedCalls)) {
    const advice = "It holds no calls, marks, frames or counters. Check that traced code ran, and that no filter left it out.";
    return showNotice("This trace is empty", [advice, ...state.trace.warnings, ...state.trace.notes].join("\n\n"), null);
  }
  startWorkspace();
  await restore();
  keepAddress();
}

start().catch(report);
