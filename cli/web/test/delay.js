// For `cargo xtask bench-live`: prints how old the newest call on a live page is, and the memory of its server.
//
//     node delay.js MODE PAUSE_US SECONDS

import { readFile } from "node:fs/promises";
import { launch, serve, startService, Tab, tracePath } from "./harness.js";

const [mode, pause, seconds] = process.argv.slice(2);
const variables = { FLIGHTLINE: mode, FLIGHTLINE_CONTROL: "1", FLIGHTLINE_MAX_SIZE: "2G" };
const [browser, service] = await Promise.all([launch(), startService(tracePath(""), variables)]);
await service.tell(`clock ${pause}`);
const server = await serve("--pid", service.pid);
const tab = await Tab.open(browser, server.url);
await tab.shows(".label.counter", "unix_ms");

const ages = await tab.page.evaluate(async (duration) => {
  const { state } = /** @type {import("../src/state.js")} */ (await import(`${location.pathname}src/state.js`));
  const ages = [];
  for (let end = Date.now() + duration, drawn = Date.now(); Date.now() < end; await new Promise(requestAnimationFrame)) {
    if (document.querySelector("#timeline")?.ariaBusy === "false") drawn = state.trace.counters[0].max;
    ages.push(Date.now() - drawn);
  }
  return ages.sort((a, b) => a - b);
}, 1000 * Number(seconds));

const [p50, p99, max] = [0.5, 0.99, 1].map((share) => ages[Math.ceil(share * ages.length) - 1]);
const kibibytes = Number((await readFile(`/proc/${server.pid}/status`, "utf8")).match(/VmHWM:\s*(\d+)/)?.[1]);
console.log(`p50 ${p50} ms, p99 ${p99} ms, max ${max} ms; at most ${Math.round(kibibytes / 1024)} MiB; ${await tab.page.innerText("#totals")}`);
await Promise.all([browser.close(), server.stop(), service.kill()]);
