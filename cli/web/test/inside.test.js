// Looking inside calls and along their links. The scenes are in `cli/tests/cli/view`.

import assert from "node:assert/strict";
import { flow } from "./flow.js";

flow("a call, a frame and the flame graph go on into samples and allocations", async (tab) => {
  await tab.shows("#panel tbody tr", /app::render.*1\.21M9\.2 MiB/);
  const [tracks, update] = [await tab.box("#tracks"), await tab.find("update")];
  await tab.page.mouse.click(tracks.x + (tracks.width * 313) / 450, update.y);
  await tab.states("Duration", "26.0 ms");
  await tab.states("Allocations", "0");
  await tab.shows("#panel tr.sampled", /memcmp20 samples≈ 20/);
  await tab.shows("#panel .samples", "Estimated from 26 samples: 2 in its own code.");
  await tab.page.mouse.click(tracks.x + (tracks.width * 328) / 450, update.y);
  await tab.states("Allocations", "1,200,000");
  await tab.shows("#panel .samples", "too few to name a function");
  await tab.search("frame");
  await tab.states("Allocations", "1,200,000, usually 300");
  await tab.shows("#panel .causes tr.sampled", /memcmp20 samples, usually none/);
  await tab.page.keyboard.press("Escape");
  await tab.page.keyboard.press("0");
  await tab.drag("#ruler", 0.01, 0.95);
  await tab.shows("#panel .flame .sampled", "step");
  await tab.page.selectOption("#panel select[aria-label=Weight]", "By allocations");
  // The old graph goes before the new one comes.
  await tab.shows("#panel .flame:not(:has(.sampled))", "app::render");
  assert.deepEqual((await tab.page.locator("#panel .flame > div").allTextContents()).slice(1), ["app::render"]);
}, { traces: ["sampled.xray"] });

flow("a frame shows its critical path and its links, and keys step along them", async (tab) => {
  const lane = async () => (await tab.written("#path canvas")).map(({ text }) => text);
  const picture = async () => {
    await tab.settle();
    await tab.page.evaluate(() => new Promise((painted) => requestAnimationFrame(painted)));
    return tab.page.$eval("#tracks", (canvas) => /** @type {HTMLCanvasElement} */ (canvas).toDataURL());
  };
  await tab.settle();
  await tab.intercept("**/api/links*", async (route) => route.fulfill({ json: { ...(await (await route.fetch()).json()), links: [] } }));
  await tab.page.click("#frame-chart");
  await tab.shows("#panel .waits tr", /holderid = 7, awaited a timer.*39\.0 ms/);
  await tab.shows("#panel .waits tr", /hogid = 9, held the thread9\.90 ms/);
  await tab.states("Queued", "9.90 ms (19%)");
  await tab.page.keyboard.press("0");
  const withoutArrows = await picture();
  await tab.page.unroute("**/api/links*");
  await tab.page.click("#panel .waits tr");
  await tab.shows("#panel h2", "app::holder");
  await tab.page.click("#frame-chart");
  await tab.states("Queued", "9.90 ms (19%)");
  await tab.page.keyboard.press("0");
  assert.ok(await picture() !== withoutArrows, "no arrow was drawn");
  assert.deepEqual((await lane()).slice(0, 2), ["app::holder", "app::hog"]);

  for (const [key, name] of [[",", "app::holder"], ["}", "app::holder"], [".", "app::request"], [".", "app::resize"], [",", "app::request"]]) {
    await tab.page.keyboard.press(key);
    await tab.shows("#panel h2", name);
  }
  await tab.page.keyboard.press(".");
  await tab.page.keyboard.press(".");
  await tab.shows("#toast", "This woke no traced call");
}, { traces: ["linked.xray"] });
