// What a user does with the timeline. The figures are those of the scene in `cli/tests/cli/view/scene.rs`.

import assert from "node:assert/strict";
import { appendFile, copyFile, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { browser, flow } from "./flow.js";
import { isFirefox, serve, Tab, tracePath } from "./harness.js";

const DURATION = 205e6;
const SHOPS = { traces: ["shop.1.xray", "shop.2.xray"] };

flow("every process, thread, counter and kind of frame has a named track", async (tab) => {
  await tab.settle();
  const names = ["app", "frame", "entities", "Tasks", "main", "page-faults", "worker"];
  assert.deepEqual(await tab.page.locator(".label .name").allTextContents(), names);
  await tab.shows("#totals", "205 ms");
  await tab.shows("#panel tbody tr", /game::math::dot.*partial.*20,000/);
  await tab.shows("#panel tbody tr", /game::world::updateincludes partial/);
  await tab.shows("#panel .problem", "42 calls");
  const main = await tab.find("game::main");
  assert.match(await tab.tooltipAt(main.x, main.y), /^game::main\|Duration unknown.*Clipped.*Open/);
  await tab.clickOn("game::main");
  await tab.states("Duration", "unknown; 205 ms of it is in the trace");
  await tab.clickOn("gap");
  await tab.states("Calls missing", "42");
  await tab.states("Duration", "30.0 ms");
  await tab.shows("#panel dd", "raise FLIGHTLINE_BUFFER");
});

flow("small calls show as density, and the one long call among them stays in sight", async (tab) => {
  const main = await tab.find("game::main");
  const [tracks, row] = [await tab.box("#tracks"), main.y + 2 * 18];
  assert.match(await tab.tooltipAt(tracks.x + (tracks.width * 10.01e6) / DURATION, row), /^\d+ calls, .*\|Longest: game::math::dot, 20 ns$/);
  const rare = Math.floor((tracks.width * 60e6) / DURATION);
  const colors = (await tab.columns("#tracks", row)).map(({ color }) => color);
  const alike = colors.flatMap((color, x) => (color.every((part, index) => Math.abs(part - colors[rare][index]) < 8) ? [x] : []));
  assert.deepEqual(alike, [rare], "the pixel that it shares with 100 other calls has a colour of its own");
  assert.match(await tab.tooltipAt(tracks.x + rare, row), /game::memory::grow/);
  await tab.page.mouse.click(tracks.x + rare, row);
  await tab.states("Duration", "30.0 µs");
});

flow("the wheel zooms from the whole run to a call of 20 ns", async (tab) => {
  const main = await tab.find("game::main");
  const tracks = await tab.box("#tracks");
  // The first frame's small calls are 100 ns apart, from the trace's start on.
  await tab.page.mouse.move(tracks.x, main.y);
  for (let turn = 0; turn < 9; turn++) await tab.page.mouse.wheel(0, -500);
  await tab.shows("#visible", "281 ns of 205 ms");
  assert.ok((await tab.written("#ruler")).some(({ text }) => text === "100 ns"));
  await tab.clickOn("math::dot");
  await tab.states("Duration", "20 ns");
  await tab.shows("#panel header .badge", "partial");
});

flow("drags and WASD move the view, and ? lists the keys", async (tab) => {
  await tab.settle();
  await tab.drag("#activity", 0.4, 0.6);
  const dragged = await tab.view();
  assert.ok(Math.abs(dragged.from / DURATION - 0.4) < 0.01 && Math.abs(dragged.to / DURATION - 0.6) < 0.01, dragged.link);
  await tab.drag("#tracks", 0.75, 0.25);
  let before = await tab.view();
  assert.ok(Math.abs(before.from / DURATION - 0.5) < 0.01, before.link);
  for (const [key, measure, sign] of /** @type {const} */ ([["w", "length", -1], ["a", "from", -1], ["d", "from", 1], ["s", "length", 1]])) {
    await tab.page.keyboard.press(key);
    const now = await tab.view();
    assert.ok((now[measure] - before[measure]) * sign > 1000, `${key}: ${before.link} became ${now.link}`);
    before = now;
  }
  await tab.page.keyboard.press("0");
  assert.equal((await tab.view()).length, DURATION);
  await tab.page.keyboard.press("?");
  await tab.shows("#keys[open]", "Zoom in or out");
});

flow("the tallest bar leads to its frame, and the frame's cause to the call", async (tab) => {
  await tab.page.waitForSelector("#frames[aria-busy=false]");
  const chart = await tab.box("#frame-chart");
  const reaches = (await tab.columns("#frame-chart", chart.y)).map(({ reach }) => reach);
  await tab.page.mouse.click(chart.x + reaches.indexOf(Math.max(...reaches)) + 1, chart.y + chart.height / 2);
  await tab.shows("#panel h2", /^frame 120$/);
  await tab.states("Duration", "6.00 ms");
  await tab.states("Blocked", "4.00 ms (67%)");
  await tab.states("page-faults", "302");
  await tab.shows("#panel .causes tbody tr:first-child", /game::assets::load4.50 ms\+4.50 ms/);
  const { from, to } = await tab.view();
  assert.ok(119e6 < from && from <= 120e6 && 126e6 <= to && to < 127e6, `${from} to ${to}`);
  const load = await tab.find("game::assets::load");
  assert.equal(await tab.tooltipAt(load.x + 300, load.y + 2 * 18 - 5), "blocked|4.00 ms");
  await tab.page.click("#panel .causes tbody tr");
  await tab.shows("#panel h2", "game::assets::load");
});

flow("a frame's cause on another thread names that thread", async (tab) => {
  await tab.page.waitForSelector("#frames[aria-busy=false]");
  const chart = await tab.box("#frame-chart");
  await tab.page.mouse.click(chart.x + (chart.width * 150.5) / 205, chart.y + chart.height - 4);
  await tab.shows("#panel .meanwhile tbody tr:first-child", /<\/script>on thread worker1.00 ms\+1.00 ms/);
});

flow("each thread has its bar of time off the CPU, also one that never left it, and counters have tracks", async (tab) => {
  const [load, script, tracks] = [await tab.find("game::assets::load"), await tab.find("<script>alert(1)</script>"), await tab.box("#tracks")];
  /** @type {(ms: number) => number} */
  const xOf = (ms) => Math.round((tracks.width * (ms - 120)) / 15);
  /** @type {(y: number, moments: number[]) => Promise<string[]>} */
  const colors = (y, moments) => tab.columns("#tracks", y).then((columns) => moments.map((ms) => columns[xOf(ms)].color.join()));
  const [running, blocked, preempted] = ["82,183,136", "170,178,191", "238,154,31"];
  assert.deepEqual(await colors(load.y + 2 * 18 - 5, [121, 123, 125.65]), [running, blocked, preempted]);
  assert.deepEqual(await colors(script.y + 18 - 5, [132]), [running]);
  for (const [counter, value] of [["page-faults", "302"], ["entities", "1,120"]]) {
    const { y, height } = await tab.box(`.label.counter:has-text('${counter}')`);
    assert.equal(await tab.tooltipAt(tracks.x + xOf(123), y + height / 2), `${counter}|${value}`);
  }
}, { hash: "#view=120000000-135000000" });

flow("a call shows all that is known of it", async (tab) => {
  await tab.clickOn("game::assets::load");
  const facts = {
    Duration: "5.00 ms", "Self time": "4.50 ms (90%)", Running: "700 µs (14%)", Preempted: "300 µs (6.0%)", Blocked: "4.00 ms (80%)",
    Thread: "main", Source: "src/app.rs:60", "Call site": "src/world.rs:77", path: "<b>hero</b>.png", cached: "false",
  };
  for (const [term, value] of Object.entries(facts)) await tab.states(term, value);
  assert.deepEqual(await tab.page.locator("#panel .stack li").allTextContents(), ["game::main"]);
  await tab.page.keyboard.press("u");
  await tab.shows("#panel h2", "game::main");
}, { hash: "#view=119000000-127000000" });

flow("a search leads to the slowest call, and steps lead on from there", async (tab) => {
  await tab.search("DRAW");
  await tab.states("Duration", "550 µs");
  await tab.states("Start", "77.400\u202f000 ms");
  await tab.shows("#panel h3", "Durations of 200 calls");
  await tab.shows("#panel .histogram > .here:last-child", "the slowest");
  await tab.find("game::render::draw");
  await tab.press("Next");
  await tab.shows("#panel dd", /^78\.400/);
  await tab.shows("#panel .histogram > .here:first-child", /^this call$/);
  await tab.page.keyboard.type("pp");
  await tab.shows("#panel dd", /^76\.400/);
  await tab.press("Slowest");
  await tab.shows("#panel dd", /^77\.400/);
  await tab.search("no such name");
  await tab.shows("#matches", "No function, frame, counter or mark has that in its name.");
});

flow("a task is followed from poll to poll, past those of another", async (tab) => {
  await tab.search("fetch");
  await tab.states("Wall time", "41.0 ms");
  await tab.press("First poll");
  await tab.states("Poll", "1 of 3");
  await tab.press("Next poll");
  await tab.shows("#panel dd", /^30\.000/);
  await tab.page.keyboard.press("]");
  await tab.states("Poll", "3 of 3");
  await tab.states("Outcome", "completed");
  await tab.page.keyboard.press("]");
  await tab.shows("#toast", "last poll");
  await tab.page.keyboard.type("[[");
  await tab.states("Poll", "1 of 3");
});

flow("among overlapping requests of two processes, a frame's causes lead to its own task and calls", async (tab) => {
  await tab.page.waitForSelector("#frames[aria-busy=false]");
  assert.deepEqual(await tab.page.locator("#frame-series option").allTextContents(), ["Frames: request"]);
  await tab.shows("#frame-summary", "max 62.6 ms");
  await tab.search("request");
  await tab.states("Duration", "62.6 ms");
  await tab.states("Thread", "tokio-runtime-w (512) of app (pid 51)");
  await tab.states("id", "105");
  await tab.page.click("#panel .causes tbody tr:has-text('shop::query')");
  await tab.states("row", "105");
  await tab.states("Wall time", "61.0 ms");
  await tab.find("shop::query");
  await tab.page.goBack();
  await tab.page.click("#panel .causes tbody tr:has-text('shop::render')");
  await tab.states("Duration", "1.50 ms");
  await tab.page.keyboard.press("u");
  await tab.states("Poll", "2 of 2");
  await tab.states("id", "105");
}, SHOPS);

flow("an open frame is drawn and listed, the main thread comes first, and steps keep the filter", async (tab) => {
  await tab.find("≥ 110 ms");
  assert.deepEqual((await tab.page.locator(".label.thread small").allTextContents()).slice(0, 3), ["50", "501", "502"]);
  await tab.page.click("#panel .open-frames tbody tr");
  await tab.states("Duration", "at least 110 ms");
  await tab.states("id", "3");
  await tab.page.fill("#thread-filter", "502");
  await tab.page.locator(".label.thread:has-text('501')").waitFor({ state: "detached" });
  await tab.page.keyboard.press("Escape");
  await tab.search("render");
  await tab.shows("#panel dd", /^25\.100/);
  await tab.page.keyboard.press("n");
  await tab.shows("#panel dd", /^35\.100/);
  assert.deepEqual(await tab.page.locator(".label.thread small").allTextContents(), ["502"]);
  await tab.page.keyboard.type("u{");
  await tab.states("Thread", "tokio-runtime-w (501) of app (pid 50)");
  assert.equal(await tab.page.inputValue("#thread-filter"), "502");
}, SHOPS);

flow("time that is not covered shows no running bar and no steady counter, and a clipped frame says so", async (tab) => {
  const [label, tracks] = [await tab.find("not covered"), await tab.box("#tracks")];
  /** @type {(ms: number) => number} */
  const xOf = (ms) => Math.round((tracks.width * ms) / 100);
  const late = await tab.box(".label.thread:has-text('late')");
  const bar = await tab.columns("#tracks", late.y + late.height - 6);
  assert.deepEqual([30, 90].map((ms) => bar[xOf(ms)].color.join() === "82,183,136"), [true, false]);
  const { y, height } = await tab.box(".label.counter");
  assert.equal(await tab.tooltipAt(tracks.x + xOf(30), y + height / 2), "queued|7");
  assert.equal(await tab.tooltipAt(tracks.x + xOf(90), y + height / 2), "");
  await tab.page.mouse.click(label.x + 2, label.y);
  await tab.shows("#panel dd", "does not say what the thread did");
  await tab.clickOn("clipped");
  await tab.states("Duration", "500 ms");
  await tab.states("End", "40.000\u202f000 ms");
}, { traces: ["snapshot.xray"] });

flow("a search lights small calls beside a longer one, and finds counters", async (tab) => {
  const [main, tracks] = [await tab.find("game::main"), await tab.box("#tracks")];
  await tab.page.fill("#search", "dot");
  await tab.settle();
  // In frame 60 the matches share their pixel with a longer call.
  const colors = await tab.columns("#tracks", main.y + 2 * 18);
  const [usual, shared] = [59, 60].map((ms) => colors[Math.floor((tracks.width * ms * 1e6) / DURATION)].color);
  assert.deepEqual(shared, usual);
  await tab.page.fill("#search", "entit");
  await tab.shows("#matches li", /entities\s*counter/);
});

flow("a long name keeps the function's own in sight, and can be read whole", async (tab) => {
  /** @param {string} place */
  const keepsOwnName = async (place) => {
    const own = tab.page.locator(`${place} .own:text-is('insert')`);
    await own.waitFor();
    assert.ok(await own.evaluate((it) => it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right < innerWidth), place);
  };
  await keepsOwnName("#panel tbody");
  await tab.page.click("#panel tbody tr");
  await keepsOwnName("#panel h2");
  await tab.shows("#panel dd", /^void app::Table<.{1000,}\(app::Key const&\) const$/);
  await tab.shows("#panel .hint", "And 6 more calls");
  await tab.page.keyboard.press("r");
  await keepsOwnName(".flame");
}, { traces: ["names.xray"] });

flow("tables add up generics and crates, and a link keeps that choice", async (tab) => {
  const choose = (/** @type {string} */ label) => tab.page.getByLabel("Group").selectOption({ label });
  const names = () => tab.page.locator("#panel tbody .name").allTextContents();
  await tab.shows("#panel tbody tr", "<app::Parser<char>>::parse");
  await choose("By generic");
  await tab.shows("#panel tbody tr", /^app::Parser::parse330.0 ms36.0 ms31.0 ms$/);
  await choose("By crate");
  await tab.shows("#panel tbody tr", /^coreincludes partialpartial330.0 ms60.0 ms45.0 ms$/);
  assert.deepEqual(await names(), ["app", "core", "(no crate)"]);

  await tab.page.keyboard.press("r");
  await tab.shows(".flame div", "core");
  assert.deepEqual(await tab.page.locator(".flame > div").allTextContents(), ["all", "app", "core", "app", "(no crate)"]);
  const { link } = await tab.view();
  assert.match(link, /group=crate/);
  await tab.page.goto(link);
  await tab.page.reload();
  await tab.shows("#panel h2", "Range of");
  await tab.shows("#panel th", "Crate");
  await tab.page.click("#panel tbody tr:has-text('(no crate)')");
  await tab.shows("#panel h2", "memcpy");
}, { traces: ["program.xray"] });

flow("beside long names, marks stand for the warnings, and an instance keeps its arguments", async (tab) => {
  await tab.page.setViewportSize({ width: 1200, height: 900 });
  await tab.settle();
  await tab.page.keyboard.press("r");
  await tab.shows(".flame div", "all");
  await tab.shows("#panel th", "* partial† includes partial");
  const row = tab.page.locator("#panel tbody tr", { hasText: "drop_in_place::<Vec<Item>>" });
  assert.ok(await row.locator(".badge").evaluate((it) => it.getBoundingClientRect().width < 20));
  assert.ok(await row.locator(".rest").evaluate((it) => it.scrollWidth <= it.clientWidth));
}, { traces: ["program.xray"] });

flow("the search finds the instances of a method by its path in source", async (tab) => {
  await tab.search("Parser::parse");
  await tab.shows("#panel h2", "<app::Parser<u8>>::parse");
  await tab.page.keyboard.press("/");
  await tab.shows("#matches li", "<app::Parser<char>>::parse");
  assert.equal(await tab.page.locator("#matches li").count(), 2);
}, { traces: ["program.xray"] });

flow("the wheel zooms at the pointer on both strips, the focus stays, tooltips go, and Back returns to a range", async (tab) => {
  await tab.settle();
  for (const [strip, share] of /** @type {const} */ ([["#activity", 0.8], ["#frame-chart", 0.2]])) {
    const { x, y, width } = await tab.box(strip);
    const before = await tab.page.textContent("#visible");
    await tab.page.mouse.move(x + width * share, y + 10);
    await tab.page.mouse.wheel(0, -600);
    await tab.page.locator("#visible").filter({ hasNotText: before ?? "" }).waitFor();
    const { from, to, link } = await tab.view();
    assert.ok(from < share * DURATION && share * DURATION < to && to - from < DURATION / 4, link);
  }
  const focused = () => tab.page.evaluate(() => document.activeElement?.textContent);
  await tab.page.focus(".label.thread:has-text('worker')");
  await tab.page.keyboard.press("Enter");
  await tab.shows(".label[aria-expanded=false]", "worker");
  assert.equal(await focused(), "worker102");

  await tab.page.keyboard.press("r");
  await tab.page.hover(".flame > div:first-child");
  await tab.shows("#tooltip", "all");
  await tab.page.locator("#panel tbody tr:has-text('draw')").press("Enter");
  await tab.shows("#panel h2", "game::render::draw");
  assert.equal(await tab.page.isVisible("#tooltip"), false);
  const start = await tab.page.textContent("#panel dt:text-is('Start') + dd");
  await tab.page.getByRole("button", { name: "Next", exact: true }).press("Enter");
  await tab.page.locator("#panel dd", { hasText: start ?? "" }).waitFor({ state: "detached" });
  assert.equal(await focused(), "Next");
  await tab.page.goBack();
  await tab.shows("#panel h2", /^Range of/);
});

flow("a link to a file that was recorded anew says so, and selects nothing", async (tab) => {
  await tab.search("assets");
  await tab.states("Duration", "5.00 ms");
  const { hash } = new URL((await tab.view()).link);
  await mkdir(tracePath("anew"), { recursive: true });
  await copyFile(tracePath("shop.1.xray"), tracePath("anew/game.xray"));
  const server = await serve(tracePath("anew/game.xray"));
  try {
    const other = await Tab.open(browser, server.url + hash);
    await other.shows("#stale-link:visible", "game.xray was recorded anew");
    await other.shows("#panel h2", "Whole trace");
    await other.settle();
    await other.close();
  } finally {
    await server.stop();
  }
});

flow("a range gives its table, its flame graph and its downloads", async (tab) => {
  await tab.settle();
  await tab.drag("#ruler", 0.195, 0.795);
  await tab.shows("#panel h2", /^Range of 6.0\d ms$/);
  await tab.page.selectOption("#panel select", "main (101)");
  await tab.shows("#panel tbody tr", /^game::render::draw6500 µs3.00 ms3.00 ms$/);
  await tab.shows("#panel tbody tr", /^game::math::dotpartial600/);
  const [root, draw] = [await tab.box(".flame div:first-child"), await tab.box(".flame div:has(.own:text-is('draw'))")];
  assert.ok(Math.abs(draw.width / root.width - 0.5) < 0.01);
  /** @param {string} name */
  const download = async (name) => {
    const [file] = await Promise.all([tab.page.waitForEvent("download"), tab.press(name)]);
    return readFile(await file.path());
  };
  /** @type {{name: string, ts: number}[]} */
  const events = JSON.parse((await download("Download for Chrome")).toString()).traceEvents;
  assert.deepEqual(events.filter(({ name }) => name === "game::render::draw").map(({ ts }) => ts), [2400, 3400, 4400, 5400, 6400, 7400]);
  const perfetto = await download("Download for Perfetto");
  assert.ok(perfetto.includes("game::render::draw") && !perfetto.includes("game::assets::load"));
}, { hash: "#view=0-10000000" });

flow("a copied link restores the view in another tab", async (tab) => {
  await tab.search("assets");
  await tab.states("Duration", "5.00 ms");
  await tab.page.click(".label.thread:has-text('worker')");
  const other = await Tab.open(browser, (await tab.view()).link, { deviceScaleFactor: 2, colorScheme: "dark" });
  await other.states("Duration", "5.00 ms");
  await other.shows(".label[aria-expanded=false]", "worker");
  assert.deepEqual((await other.written()).map(({ text }) => text), (await tab.written()).map(({ text }) => text));
  assert.equal(await other.page.inputValue("#search"), "assets");

  assert.equal(await other.page.getAttribute("#tracks", "width"), String(2 * (await other.box("#tracks")).width));
  const ground = () => other.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  // Firefox cannot be told to prefer the dark.
  const [dark, light] = ["rgb(17, 20, 25)", "rgb(255, 255, 255)"];
  assert.equal(await ground(), isFirefox ? light : dark);
  await other.page.keyboard.press("t");
  assert.equal(await ground(), isFirefox ? dark : light);
  await other.close();
});

flow("markup in names and marks stays text", async (tab) => {
  const [name, mark] = ["<script>alert(1)</script>", "<img src=x onerror=alert(1)>"];
  const { x, y } = await tab.find(name);
  assert.equal(await tab.tooltipAt(x, y), `${name}|40.0 ms`);
  await tab.clickOn(name);
  await tab.shows("#panel h2", name);
  await tab.page.keyboard.press("r");
  await tab.shows(".flame div", name);
  await tab.search("onerror");
  await tab.states("Text", mark);
  assert.equal(await tab.page.locator("body script, body img[src=x], #panel b").count(), 0);
});

flow("hundreds of threads in two processes scroll, filter and unfold", async (tab) => {
  await tab.settle();
  await tab.shows("#totals", "502 threads");
  assert.ok((await tab.page.locator(".label").count()) < 50);
  await tab.page.mouse.move(100, 400);
  await tab.page.mouse.wheel(0, 100_000);
  await tab.shows(".label", "pool-499");
  await tab.page.fill("#thread-filter", "pool-317");
  await tab.shows(".label[aria-expanded=false]", "pool-317");
  assert.deepEqual(await tab.page.locator(".label .name").allTextContents(), ["app", "pool-317"]);
  await tab.page.click(".label.thread");
  await tab.find("crowd::inner");
  await tab.page.fill("#thread-filter", "nobody");
  await tab.shows("#no-tracks", "No thread matches");
}, { traces: ["game.xray", "crowd.xray"] });

flow("an empty trace says so", (tab) => tab.shows("#notice", "This trace is empty"), { traces: ["empty.xray"] });

flow("progress shows until the index is ready", async (tab) => {
  await tab.page.route("**/api/status", (route) => route.fulfill({ json: { state: "loading", progress: 0.42 } }));
  await tab.page.reload();
  await tab.shows("#notice", /Reading the trace\s*42%/);
  await tab.page.unroute("**/api/status");
  await tab.find("game::main");
});

test("a trace that grows, changes or vanishes, and a server that stops, each get their message", async (context) => {
  const path = tracePath("changing.xray");
  await copyFile(tracePath("game.xray"), path);
  const server = await serve(path);
  context.after(server.stop);
  const tab = await Tab.open(browser, server.url);
  await tab.settle();
  await appendFile(path, "more");
  await tab.page.keyboard.press("w");
  await tab.shows("#grown", "has grown");
  await tab.settle();
  await writeFile(path, await readFile(tracePath("empty.xray")));
  await tab.page.keyboard.press("w");
  await tab.shows("#notice", "changing.xray has changed since it was opened");
  await rm(path);
  await tab.page.keyboard.press("w");
  await tab.shows("#notice", "changing.xray was deleted or moved");
  await server.stop();
  await tab.page.keyboard.press("w");
  await tab.shows("#notice", "The server has stopped");
  // The browser logs each request that fails.
  assert.deepEqual(tab.problems.filter((problem) => !problem.startsWith("Failed to load resource")), []);
  await tab.page.close();
});
