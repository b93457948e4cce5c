// One Chromium on the machine's GPU, in which each runtime gets a fresh tab.

import { join } from 'node:path';

import { chromium } from 'playwright-core';

import { DIST, ROOT } from '../../scripts/builds.js';
import { startSite } from '../../tests/browser/rig/site.js';
import { launchOptions } from '../../tests/browser/rig/visit.js';

/** @typedef {import('playwright-core').JSHandle<import('../peers/page/contender.d.ts').Contender>} Handle */

/** Without these, a headless Chromium on Linux takes its software adapter even beside a GPU. */
const ON_LINUX = ['--enable-features=Vulkan', '--use-angle=vulkan', '--disable-vulkan-surface', '--ignore-gpu-blocklist'];
/** A driver that runs on the CPU need not say so. */
const SOFTWARE = /swiftshader|llvmpipe|lavapipe|basic render|warp/i;

/**
 * @param {string} folder For the models and the browser's profile.
 * @param {string[]} args For the browser.
 */
export async function openBrowser(folder, args) {
  const mounts = { dist: DIST, packages: join(ROOT, 'peers'), stock: folder, page: join(ROOT, 'bench/peers/page') };
  const site = await startSite({}, { isolated: true, mounts, isCacheable: false });
  // With the last flag, an adapter tells its full name.
  const flags = [...(process.platform === 'linux' ? ON_LINUX : []), ...args, '--enable-webgpu-developer-features'];
  const context = await chromium.launchPersistentContext(join(folder, 'profile'), launchOptions({ webgpu: true, args: flags }));
  const [[blank], address] = [context.pages(), `${site.origin}/page/index.html`];
  await blank.goto(address);
  const adapter = await blank.evaluate(async () => {
    const found = await Reflect.get(navigator, 'gpu')?.requestAdapter({ powerPreference: 'high-performance' });
    const { vendor, architecture, description, isFallbackAdapter } = found?.info ?? {};
    return found && { name: [vendor, architecture, description].filter(Boolean).join(' '), isSoftware: Boolean(isFallbackAdapter) };
  });

  return {
    origin: site.origin,
    version: context.browser()?.version(),
    /** @type {{ name: string, isSoftware: boolean } | undefined} */
    adapter: adapter ? { name: adapter.name, isSoftware: adapter.isSoftware || SOFTWARE.test(adapter.name) } : undefined,

    /**
     * Loads a runtime with its model, and closes the tab once `use` is done or the time is up.
     * @param {string} script In bench/peers/page.
     * @param {import('../peers/page/contender.d.ts').Case} options
     * @param {number} ms
     * @param {(contender: Handle) => Promise<void>} use
     */
    async inTab(script, options, ms, use) {
      const page = await context.newPage();
      const work = async () => {
        await page.goto(address);
        const loaded = await page.evaluateHandle(async ({ script, options }) => ({ contender: await (await import(script)).load(options) }), { script: `./${script}.js`, options });
        await use(await loaded.getProperty('contender'));
      };
      /** @type {NodeJS.Timeout | undefined} */
      let timer;
      const late = new Promise((_, reject) => (timer = setTimeout(() => reject(new Error('the time ran out')), ms)));
      await Promise.race([work(), late]).finally(() => (clearTimeout(timer), page.close()));
    },

    async close() {
      await context.close();
      site.close();
    },
  };
}
