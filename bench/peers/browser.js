// Runs each runtime in a tab of its own, in one Chromium whose caches are on disk as a visitor's are.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

import { chromium } from 'playwright-core';

import { DIST, ROOT } from '../../tests/browser/rig/paths.js';
import { startSite } from '../../tests/browser/rig/site.js';
import { launchOptions, visit } from '../../tests/browser/rig/visit.js';
import { STOCK } from './stock.js';

/** @typedef {Awaited<ReturnType<typeof openTrack>>} Track */
/** @typedef {Awaited<ReturnType<Track['open']>>} Tab */
/** @typedef {import('playwright-core').JSHandle<import('./page/contender.d.ts').Contender>} Handle */

/** @param {string[]} paths */
function gzippedKilobytes(paths) {
  return [...new Set(paths)].reduce((sum, path) => sum + gzipSync(readFileSync(path), { level: 9 }).length, 0) / 1000;
}

export async function openTrack() {
  /** @type {Record<string, string>} */
  const code = { dist: DIST, packages: join(STOCK, 'node_modules') };
  const downloads = { ...code, stock: STOCK };
  const mounts = { ...downloads, page: join(ROOT, 'bench/peers/page') };
  const site = await startSite({}, { isolated: true, mounts });
  // Without a name, the profile is a temporary folder.
  const context = await chromium.launchPersistentContext('', launchOptions());
  const browser = /** @type {import('playwright-core').Browser} */ (context.browser());
  const devTools = await browser.newBrowserCDPSession();
  const [blank] = context.pages();
  await blank.goto(`${site.origin}/page/index.html`);

  /** The highest peak of any tab's process, in MB. Only Linux tells. */
  async function peak() {
    const { processInfo } = await devTools.send('SystemInfo.getProcessInfo');
    const files = processInfo.filter(({ type }) => type === 'renderer').map(({ id }) => `/proc/${id}/status`);
    const kibibytes = files
      .filter(existsSync)
      .map((path) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(path, 'utf8'))?.[1] ?? 0));
    return (Math.max(...kibibytes) * 1024) / 1e6;
  }
  const blankPeak = await peak();

  return {
    about: `Chromium ${browser.version()}.`,
    origin: site.origin,
    /** Above a blank tab's. */
    peakMegabytes: async () => (await peak()) - blankPeak,

    async clearCaches() {
      const session = await context.newCDPSession(blank);
      await session.send('Storage.clearDataForOrigin', { origin: site.origin, storageTypes: 'all' });
      await session.send('Network.clearBrowserCache');
    },

    /**
     * Loads a runtime and its model, and times that up to a first token.
     * @param {string} script In bench/peers/page.
     * @param {import('./page/contender.d.ts').Case} options
     */
    async open(script, options) {
      const page = await context.newPage();
      const earlier = site.requests.length;
      await page.goto(`${site.origin}/page/index.html`);
      const started = await page
        .evaluateHandle(
          async ({ script, options }) => {
            const began = performance.now();
            const contender = await (await import(script)).load(options);
            await contender.write('Once upon a time', 1);
            return { contender, ms: performance.now() - began };
          },
          { script: `./${script}.js`, options },
        )
        .catch((error) => page.close().then(() => Promise.reject(error)));
      const paths = site.requests.slice(earlier).map(({ url }) => url.split('?')[0].split('/').slice(1));
      const filesIn = (/** @type {Record<string, string>} */ folders) =>
        paths.filter(([mount]) => mount in folders).map(([mount, ...inner]) => join(folders[mount], ...inner));
      /** @type {Handle} */
      const contender = await started.getProperty('contender');
      return {
        contender,
        startMs: await started.evaluate(({ ms }) => ms),
        kilobytes: () => gzippedKilobytes(filesIn(code)),
        kilobytesWithModel: () => gzippedKilobytes(filesIn(downloads).filter(existsSync)),
        /** @type {(prompt: string, tokens: number) => Promise<import('./page/contender.d.ts').Written>} */
        write: (prompt, tokens) =>
          contender.evaluate((own, { prompt, tokens }) => own.write(prompt, tokens), { prompt, tokens }),
        close: () => page.close(),
      };
    },

    async pageKilobytes() {
      const earlier = site.requests.length;
      const page = await visit(context, site);
      await page.waitForLoadState('networkidle');
      await page.close();
      const urls = site.requests.slice(earlier).map(({ url }) => site.origin + url.split('?')[0]);
      const names = urls
        .filter((url) => url.startsWith(site.page))
        .map((url) => url.slice(site.page.length) || 'index.html');
      return Math.ceil(gzippedKilobytes(names.map((name) => join(DIST, name))));
    },

    async close() {
      await context.close();
      site.close();
    },
  };
}
