// Prints the tab's heap, in bytes, after a tour of the timeline at the given address. `cargo xtask bench-viewer` runs it.

import { launch, Tab } from "./harness.js";

const STOPS = 8;
const TURNS = 8;

const browser = await launch();
const tab = await Tab.open(browser, process.argv[2], { viewport: { width: 1920, height: 1080 } });
const devTools = await tab.page.context().newCDPSession(tab.page);
let most = 0;
for (let stop = 0; stop < STOPS; stop++) {
  await tab.settle();
  await tab.page.keyboard.press("0");
  await tab.page.mouse.move(300 + stop * 200, 400);
  for (let turn = 0; turn < TURNS; turn++) {
    await tab.settle();
    await devTools.send("HeapProfiler.collectGarbage");
    most = Math.max(most, (await devTools.send("Runtime.getHeapUsage")).usedSize);
    await tab.page.mouse.wheel(0, -600);
  }
}
await tab.close();
await browser.close();
console.log(most);
