// The browser and the game's server that the flows of one file share.

import { after, test } from "node:test";
import { launch, serve, Tab, tracePath } from "./harness.js";

export const browser = await launch();
export const game = await serve(tracePath("game.xray"));
after(() => Promise.all([browser.close(), game.stop()]));

/**
 * A test that also fails on any console error.
 * @param {string} name
 * @param {(tab: Tab, url: string) => Promise<unknown>} steps
 * @param {{hash?: string, traces?: string[]}} [options]
 */
export function flow(name, steps, { hash = "", traces } = {}) {
  test(name, async (context) => {
    const server = traces ? await serve(...traces.map(tracePath)) : game;
    if (traces) context.after(server.stop);
    const tab = await Tab.open(browser, server.url + hash);
    await steps(tab, server.url);
    await tab.close();
  });
}
