// Watching and steering a real program. `tests/tests/recording/live.rs` starts these tests.

import assert from "node:assert/strict";
import { mkdtemp, readdir } from "node:fs/promises";
import path from "node:path";
import { after, test } from "node:test";
import { launch, serve, startService, Tab, tracePath } from "./harness.js";

/** @import { Service } from "./harness.js" */
/** @typedef {{folder: string, start: (variables: Record<string, string>) => Promise<Service>, open: (...words: string[]) => Promise<Tab>}} Stage */

const browser = await launch();
after(() => browser.close());

/** @type {(name: string, steps: (stage: Stage) => Promise<Tab>) => void} */
function flow(name, steps) {
  test(name, async (context) => {
    const folder = await mkdtemp(tracePath("live-"));
    const tab = await steps({
      folder,
      async start(variables) {
        const service = await startService(folder, variables);
        context.after(service.kill);
        return service;
      },
      async open(...words) {
        const server = await serve(...words);
        context.after(server.stop);
        return Tab.open(browser, server.url);
      },
    });
    await tab.close();
  });
}

/** @param {Tab} tab */
const ticks = async (tab) => (await tab.written("#ruler")).map(({ text }) => text).join();

/**
 * Waits until the time axis has moved.
 * @param {Tab} tab
 */
async function scrolls(tab) {
  const before = await ticks(tab);
  await tab.page.waitForFunction((before) => {
    const written = /** @type {{text: string}[]} */ (Reflect.get(/** @type {Element} */ (document.querySelector("#ruler")), "written"));
    return written.map(({ text }) => text).join() !== before;
  }, before);
}

flow("a stream is awaited, scrolls until the user looks, and is followed through a restart to its end", async ({ folder, start, open }) => {
  const tab = await open("--follow", path.join(folder, "t.xray"));
  await tab.shows("#notice", /Waiting for .*t\.xray/);
  const variables = { FLIGHTLINE: "1", FLIGHTLINE_OUTPUT: "t.xray" };
  const first = await start(variables);
  await first.tell("span 1");
  await tab.shows("#panel tbody tr", "span 1");
  await first.tell("game");
  await tab.shows("#frame-series", "Frames: tick");
  await tab.shows(".label.counter", "ticks");
  await scrolls(tab);

  // A fold holds from one edition to the next, and does not stop the scrolling.
  await tab.page.locator(".label.thread", { hasText: "game" }).click();
  await scrolls(tab);
  assert.equal(await tab.page.locator(".label.thread", { hasText: "game" }).getAttribute("aria-expanded"), "false");

  await tab.search("leaf");
  await tab.shows("#panel", /scenario::leaf.*Duration/s);
  await tab.shows("#follow", "Follow");
  const stopped = await ticks(tab);
  await first.tell("span 2");
  // The file is written anew, and what the page shows is not touched.
  await first.kill();
  const second = await start(variables);
  await second.tell("span 3");
  await tab.page.waitForResponse("**/api/live");
  await tab.page.waitForResponse("**/api/live");
  assert.equal(await ticks(tab), stopped);
  const [step] = await Promise.all([tab.page.waitForResponse(/api\/step/), tab.page.keyboard.press("p")]);
  assert.ok(step.ok());
  await tab.states("Thread", "game");

  // The answer to a step comes only after the user has asked to follow again.
  await tab.intercept(/api\/step/, async (route) => {
    const response = await route.fetch();
    await tab.page.keyboard.press("End");
    await route.fulfill({ response });
  });
  await tab.page.keyboard.press("p");
  await tab.shows("#panel tbody tr", "span 3");
  await tab.shows("#panel .problem", "no end record");
  await tab.shows(".label.process", `pid ${second.pid}`);
  await second.end();
  await tab.shows("#pulse", "the recording has ended");
  // After a slow run, the first call is no longer among the newest.
  await tab.page.locator("#load-earlier").dispatchEvent("click");
  await tab.shows("#panel tbody tr", "span 1");
  return tab;
});

flow("a thread at work comes into sight from below idle ones, until the user scrolls", async ({ folder, start, open }) => {
  const service = await start({ FLIGHTLINE: "1", FLIGHTLINE_OUTPUT: "t.xray" });
  await service.tell("idle 60");
  const tab = await open("--follow", path.join(folder, "t.xray"));
  await tab.shows(".label.thread", "idle");
  // It records so little that the idle threads stay loaded. Only the tracks on screen have labels.
  await service.tell("clock 1000000");
  await tab.shows(".label.thread", "clock");
  await tab.page.locator("#scroller").evaluate((scroller) => {
    scroller.scrollTo(0, 0);
    scroller.dispatchEvent(new Event("scroll"));
  });
  await tab.shows(".label.process", `pid ${service.pid}`);
  await scrolls(tab);
  await scrolls(tab);
  assert.equal(await tab.page.locator(".label.thread", { hasText: "clock" }).count(), 0);
  return tab;
});

flow("the calls from before a restart stay in view", async ({ folder, start, open }) => {
  const variables = { FLIGHTLINE: "1", FLIGHTLINE_OUTPUT: "t.xray" };
  const first = await start(variables);
  const tab = await open("--follow", path.join(folder, "t.xray"));
  await first.tell("span 1");
  await tab.shows("#panel tbody tr", "span 1");
  await first.kill();
  await (await start(variables)).tell("span 2");
  await tab.shows("#panel tbody tr", "span 2");
  await tab.shows("#panel tbody tr", "span 1");
  return tab;
});

flow("parts are followed after the named one is deleted, and earlier calls can be loaded", async ({ folder, start, open }) => {
  const service = await start({ FLIGHTLINE: "1", FLIGHTLINE_OUTPUT: "t.xray", FLIGHTLINE_MAX_SIZE: "24M", FLIGHTLINE_ON_FULL: "wait" });
  const tab = await open("--follow", path.join(folder, "t.xray"));
  await service.tell("span 0");
  await tab.shows("#panel tbody tr", "span 0");
  for (let round = 1; round <= 8; round++) {
    await service.tell("leaves 300000");
    await service.tell(`span ${round}`);
    await tab.shows("#panel tbody tr", `span ${round}`);
  }
  assert.ok(!(await readdir(folder)).includes("t.xray"));
  await tab.shows("#kept", /The last .* are loaded/);
  await tab.press("Load earlier calls");
  await tab.shows("#panel tbody tr", /scenario::leaf\s*2\.4M/);
  await tab.shows("#panel tbody tr", "span 0");
  assert.equal(await tab.page.locator("#panel .problem", { hasText: "xray" }).count(), 0);

  // With nothing new to show, it still finds its way back however often that is done.
  await service.end();
  await tab.shows("#pulse", "the recording has ended");
  for (let round = 0; round < 5; round++) {
    await tab.press("Follow");
    await tab.shows("#kept", /The last .* are loaded/);
    await tab.press("Load earlier calls");
    await tab.shows("#panel tbody tr", "span 0");
  }
  return tab;
});

flow("the page starts, snapshots and stops a process, and goes on with its successor", async ({ folder, start, open }) => {
  const variables = { FLIGHTLINE_CONTROL: "1", FLIGHTLINE_OUTPUT: "t.xray" };
  const first = await start(variables);
  const tab = await open("--pid", first.pid);
  assert.match(tab.page.url(), /\/[0-9a-f]{32}\/$/);
  await tab.shows("#pulse", "recording is off");
  await tab.press("Start flight mode");
  await tab.shows("#pulse", "in flight mode");
  await first.tell("span 1");
  await tab.shows("#panel tbody tr", "span 1");
  await first.tell("game");
  await scrolls(tab);
  await tab.press("Snapshot");
  await tab.shows("#toast", /Saved .* events in .*t\.1\.xray/);
  await tab.press("Stop recording");
  await tab.shows("#toast", "t.2.xray");
  await tab.press("Start a stream");
  await tab.shows("#pulse", /^recording$/);
  await first.tell("span 2");
  await tab.shows("#panel tbody tr", "span 2");
  await first.end();
  await tab.shows("#pulse", "has ended");
  assert.equal(await tab.page.locator("#process button:visible").count(), 0);

  const second = await start({ ...variables, FLIGHTLINE: "1" });
  await second.tell("span 3");
  await tab.shows("#process", `pid ${second.pid}`);
  await tab.shows("#panel tbody tr", "span 3");
  assert.deepEqual((await readdir(folder)).filter((name) => name.endsWith(".xray")), ["t.1.xray", "t.2.xray", "t.xray"]);
  return tab;
});
