// Runs `flightline view` and a browser on it. `cli/tests/` writes the traces and starts these tests.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

/** @import { Browser, BrowserContextOptions, Page, Route } from "playwright-core" */
/** @typedef {{text: string, x: number, y: number}} Written */
/** @typedef {{pid: string, tell: (line: string) => Promise<unknown>, end: () => Promise<unknown>, kill: () => Promise<unknown>}} Service */

/** @param {string} name */
function setting(name) {
  return process.env[name] ?? assert.fail(`${name} is not set: run these tests with \`cargo xtask test\``);
}

/** @param {string} name */
export const tracePath = (name) => path.join(setting("FLIGHTLINE_TEST_TRACES"), name);

export const isFirefox = process.env.FLIGHTLINE_TEST_BROWSER === "firefox";

/** @param {string} program */
function onPath(program) {
  const candidates = setting("PATH").split(path.delimiter).map((folder) => path.join(folder, program));
  return candidates.find(existsSync) ?? assert.fail(`${program} is not on the PATH`);
}

export function launch() {
  // This channel speaks WebDriver BiDi, which a Firefox without Playwright's patches understands. From 1.66 on,
  // Playwright sends a command there that Firefox 153 lacks, which is why package.json holds it back.
  if (isFirefox) return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr") });
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? onPath("chromium"),
    // Chromium refuses to start as root with its sandbox on.
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/** @param {string[]} words */
export async function serve(...words) {
  const child = spawn(setting("FLIGHTLINE_TEST_BINARY"), ["view", "--no-open", "--port", "0", ...words], { stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(child, "exit");
  for await (const url of createInterface(child.stdout)) return { url, pid: child.pid, stop: () => (child.kill(), exited) };
  return assert.fail("the server ended without an address");
}

/**
 * Runs the program `serves` of `tests/src/bin/scenario`.
 * @type {(folder: string, variables: Record<string, string>) => Promise<Service>}
 */
export async function startService(folder, variables) {
  // It is named as its folder, or the program of another test could be taken for its successor.
  const options = { argv0: path.basename(folder), cwd: folder, env: variables };
  const child = spawn(setting("FLIGHTLINE_TEST_PROGRAM"), ["serves"], { ...options, stdio: ["pipe", "pipe", "ignore"] });
  const [exited, lines] = [once(child, "exit"), createInterface(child.stdout)[Symbol.asyncIterator]()];
  await lines.next();
  return {
    pid: String(child.pid),
    tell: (line) => (child.stdin.write(`${line}\n`), lines.next()),
    end: () => (child.stdin.end(), exited),
    kill: () => (child.kill("SIGKILL"), exited),
  };
}

/** A canvas has no text to query, so each one is made to remember what its last painting wrote. */
function rememberText() {
  const { fillText, reset } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.reset = function () {
    Reflect.set(this.canvas, "written", []);
    reset.call(this);
  };
  /** @type {(this: CanvasRenderingContext2D, text: string, x: number, y: number) => void} */
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const { left, top } = this.canvas.getBoundingClientRect();
    Reflect.get(this.canvas, "written").push({ text, x: left + x, y: top + y });
    fillText.call(this, text, x, y);
  };
}

/** Firefox lets no test read the clipboard, so there the page gets one of its own. */
function replaceClipboard() {
  let copied = "";
  const value = { writeText: async (/** @type {string} */ text) => void (copied = text), readText: async () => copied };
  Object.defineProperty(navigator, "clipboard", { value });
}

/** One tab, as a user sees it. */
export class Tab {
  /** @type {string[]} Console errors, uncaught exceptions, dialogs, and requests to anywhere else. */
  problems = [];

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
  }

  /** @type {(browser: Browser, url: string, options?: BrowserContextOptions) => Promise<Tab>} */
  static async open(browser, url, options) {
    const permissions = isFirefox ? [] : ["clipboard-read", "clipboard-write"];
    const tab = new Tab(await browser.newPage({ viewport: { width: 1400, height: 900 }, permissions, ...options }));
    const { page, problems } = tab;
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(String(error.stack)));
    page.on("dialog", (dialog) => (problems.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
    page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || problems.push(request.url()));
    await page.addInitScript(rememberText);
    if (isFirefox) await page.addInitScript(replaceClipboard);
    await page.goto(url);
    return tab;
  }

  async close() {
    await this.page.close();
    assert.deepEqual(this.problems, []);
  }

  /**
   * Chromium can let a loaded page's next request pass a new route, so this waits until a probe is caught.
   * @type {(url: string | RegExp, handler: (route: Route) => Promise<void>) => Promise<void>}
   */
  async intercept(url, handler) {
    await this.page.route(url, handler);
    await this.page.route(/api\/status\?probe/, (route) => route.fulfill({ json: "caught" }), { times: 1 });
    let answer;
    while (answer !== "caught") answer = await this.page.evaluate(async () => (await fetch("api/status?probe")).json());
  }

  /** Waits until the timeline shows all that it has asked for. */
  async settle() {
    await this.page.waitForSelector("#timeline[aria-busy=false]");
  }

  /** @type {(canvas?: string) => Promise<Written[]>} */
  async written(canvas = "#tracks") {
    await this.settle();
    return this.page.$eval(canvas, (element) => Reflect.get(element, "written"));
  }

  /** @param {string} text */
  async find(text) {
    const written = await this.written();
    return written.find((each) => each.text === text) ?? assert.fail(`“${text}” is not among ${written.map((each) => each.text)}`);
  }

  /** @param {string} text */
  async clickOn(text) {
    const { x, y } = await this.find(text);
    await this.page.mouse.click(x + 2, y);
  }

  /** @type {(x: number, y: number) => Promise<string>} */
  async tooltipAt(x, y) {
    await this.settle();
    await this.page.mouse.move(x, y);
    return (await this.page.isVisible("#tooltip")) ? (await this.page.locator("#tooltip > *").allTextContents()).join("|") : "";
  }

  /**
   * Waits for an element to show the text.
   * @type {(selector: string, text: string | RegExp) => Promise<void>}
   */
  async shows(selector, text) {
    await this.page.locator(selector).filter({ hasText: text }).first().waitFor().catch(async () =>
      assert.fail(`${selector} should show ${text}, and shows ${await this.page.locator(selector).allInnerTexts()}`));
  }

  /** @type {(term: string, value: string) => Promise<void>} */
  async states(term, value) {
    await this.shows(`#panel dt:text-is("${term}") + dd`, new RegExp(`^${value.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")}$`));
  }

  /** @param {string} selector */
  async box(selector) {
    return (await this.page.locator(selector).boundingBox()) ?? assert.fail(`${selector} is not on screen`);
  }

  /**
   * Drags across an element, between two shares of its width.
   * @type {(selector: string, from: number, to: number) => Promise<void>}
   */
  async drag(selector, from, to) {
    const { x, y, width, height } = await this.box(selector);
    await this.page.mouse.move(x + width * from, y + height / 2);
    await this.page.mouse.down();
    await this.page.mouse.move(x + width * to, y + height / 2, { steps: 3 });
    await this.page.mouse.up();
  }

  /** @param {string} text */
  async search(text) {
    await this.settle();
    await this.page.keyboard.press("/");
    await this.page.keyboard.type(text);
    await this.page.keyboard.press("Enter");
  }

  /** @param {string} name */
  async press(name) {
    await this.page.getByRole("button", { name, exact: true }).click();
  }

  /** The view, from the link that the page copies. */
  async view() {
    await this.page.evaluate(() => navigator.clipboard.writeText(""));
    await this.press("Copy link");
    const link = await this.page.evaluate(() => navigator.clipboard.readText());
    const [from, to] = (link.match(/view=(\d+)-(\d+)/) ?? assert.fail(`no view in “${link}”`)).slice(1).map(Number);
    return { link, from, to, length: to - from };
  }

  /**
   * For each CSS pixel across a canvas, how far its painting reaches up from the bottom, and its colour at `y`.
   * @type {(canvas: string, y: number) => Promise<{reach: number, color: number[]}[]>}
   */
  columns(canvas, y) {
    return this.page.$eval(canvas, (element, y) => {
      const { width, height } = /** @type {HTMLCanvasElement} */ (element);
      const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(width, height).getContext("2d"));
      pen.drawImage(/** @type {HTMLCanvasElement} */ (element), 0, 0);
      const { data } = pen.getImageData(0, 0, width, height);
      const row = Math.round(y - element.getBoundingClientRect().top);
      return Array.from({ length: width }, (_, x) => {
        let reach = 0;
        while (reach < height && data[((height - 1 - reach) * width + x) * 4 + 3]) reach++;
        return { reach, color: [...data.subarray((row * width + x) * 4).subarray(0, 3)] };
      });
    }, y);
  }
}
