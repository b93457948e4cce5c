// Drives the page in Chromium as a visitor would.

import { readFileSync } from 'node:fs';

import { chromium } from 'playwright-core';

import { findBrowser } from '../../../scripts/find-browser.js';

/** @typedef {import('playwright-core').Page} Page */
/**
 * @typedef {object} Report
 * @property {{ precision: string, backend: string, text: string, ttftMs: number, decodeTokensPerS: number }[]} lanes
 */

const PATIENCE_MS = 600_000;

/** @param {{ webgpu?: boolean, args?: string[] }} options Without a GPU, WebGPU gives a software adapter. */
export function launchOptions({ webgpu = false, args = [] } = {}) {
  return {
    executablePath: findBrowser(),
    chromiumSandbox: process.getuid?.() !== 0,
    args: [...args, webgpu ? '--enable-unsafe-webgpu' : '--disable-gpu'],
  };
}

/** @param {Parameters<typeof launchOptions>[0]} options */
export function launch(options = {}) {
  return chromium.launch(launchOptions(options));
}

/**
 * Opens the page with these query parameters.
 * @param {import('playwright-core').BrowserContext} context
 * @param {{ page: string, hub: string }} site
 * @param {Record<string, string>} query
 */
export async function visit(context, site, query = {}) {
  const page = await listen(context, `${site.page}?${new URLSearchParams({ hub: site.hub, ...query })}`);
  await page.locator('#prompt').waitFor();
  return page;
}

/**
 * Opens any address, and collects its `result` events.
 * @param {import('playwright-core').BrowserContext} context
 * @param {string} url
 */
export async function listen(context, url) {
  const page = await context.newPage();
  await page.addInitScript(() => {
    Reflect.set(window, 'reports', []);
    document.addEventListener('result', (event) => Reflect.get(window, 'reports').push(Reflect.get(event, 'detail')));
  });
  await page.goto(url);
  return page;
}

/**
 * The next `result` event's report. It fails at once if the page shows an error instead.
 * @param {Page | import('playwright-core').Frame} page
 * @returns {Promise<Report>}
 */
export async function result(page) {
  const next = () => {
    const roots = [document, ...[...document.querySelectorAll('photo-finish')].map((widget) => widget.shadowRoot)];
    return (
      Reflect.get(window, 'reports').shift() ??
      roots.map((root) => root?.querySelector('.error')?.textContent).find(Boolean)
    );
  };
  const outcome = await (await page.waitForFunction(next, null, { timeout: PATIENCE_MS, polling: 100 })).jsonValue();
  if (typeof outcome === 'string') throw new Error(outcome);
  return outcome;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function press(page, name) {
  return page.getByRole('button', { name, exact: true }).click();
}

/** @param {Page} page */
export async function race(page) {
  await press(page, 'Race');
  return result(page);
}

/**
 * What a button puts on the clipboard.
 * @param {Page} page
 * @param {string} name
 */
export async function copied(page, name) {
  await press(page, name);
  await page.getByText('Copied.').waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

/**
 * The file that a button saves.
 * @param {Page} page
 * @param {string} name
 */
export async function saved(page, name) {
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, name)]);
  return readFileSync(await download.path());
}

/**
 * Fills in fields by label, with Settings open.
 * @param {Page} page
 * @param {Record<string, string>} fields
 */
export async function set(page, fields) {
  await page.locator('.settings summary').click();
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
  await page.locator('.settings summary').click();
}

/**
 * Drops files on the page.
 * @param {Page} page
 * @param {Record<string, Buffer>} files By name.
 */
export async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle(
    (all) => {
      const transfer = new DataTransfer();
      for (const { name, bytes } of all) transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    Object.entries(files).map(([name, bytes]) => ({ name, bytes: [...bytes] })),
  );
  await page.dispatchEvent('main', 'drop', { dataTransfer });
}

/**
 * The wasm memory of each lane's worker. It never shrinks, so its size now is its peak.
 * @param {Page} page
 * @returns {Promise<number[]>}
 */
export function wasmBytes(page) {
  // Starting a module that already runs gives its exports.
  const measure = async () => {
    const name = ['gpu', 'burn'].includes(self.name) ? 'gpu' : crossOriginIsolated ? 'threads' : 'cpu';
    return (await (await import(new URL(`${name}-worker.js`, location.href).href)).default()).memory.buffer.byteLength;
  };
  return Promise.all(
    page
      .workers()
      .filter((worker) => !worker.url().endsWith('#helper'))
      .map((worker) => worker.evaluate(measure)),
  );
}

/** A pattern for the interval in a verdict. A slow race has one run, and one that is too brief for the clock has none. */
export const INTERVAL = '( \\((95%: [\\d.]+× to [\\d.]+×|in one run)\\))?';
