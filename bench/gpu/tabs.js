// One Chromium on the machine's GPU, in which each runtime gets a fresh tab.

import { join } from 'node:path';

import { chromium } from 'playwright-core';

import { DIST, ROOT } from '../../scripts/builds.js';
import { startSite } from '../../tests/browser/rig/site.js';
import { launchOptions } from '../../tests/browser/rig/visit.js';

/** @typedef {import('playwright-core').JSHandle<import('../peers/page/contender.d.ts').Contender>} Handle */

/** The last one is for wllama, which needs f16. */
const VULKAN = [
  '--enable-features=Vulkan',
  '--use-angle=vulkan',
  '--ignore-gpu-blocklist',
  '--enable-dawn-features=vulkan_enable_f16_on_nvidia',
];
/**
 * Tried in turn until one gives a hardware adapter. Without Vulkan's flags, a headless Chromium on Linux takes its software
 * adapter even beside a GPU. With the first set, which is the usual one for a server, some drivers never answer.
 */
const FLAG_SETS = [...(process.platform === 'linux' ? [[...VULKAN, '--disable-vulkan-surface'], VULKAN] : []), []];
const ADAPTER_WAIT_MS = 10_000;
/** A driver that runs on the CPU need not say so. */
const SOFTWARE = /swiftshader|llvmpipe|lavapipe|basic render|warp/i;

/** @param {import('playwright-core').Page} page */
async function findAdapter(page) {
  const adapter = await page.evaluate(async (ms) => {
    const asking = Reflect.get(navigator, 'gpu')?.requestAdapter({ powerPreference: 'high-performance' });
    const found = await Promise.race([asking, new Promise((resolve) => setTimeout(resolve, ms))]);
    const { vendor, architecture, description, isFallbackAdapter } = found?.info ?? {};
    return (
      found && {
        name: [vendor, architecture, description].filter(Boolean).join(' '),
        isFallback: Boolean(isFallbackAdapter),
      }
    );
  }, ADAPTER_WAIT_MS);
  return adapter
    ? { name: String(adapter.name), isSoftware: Boolean(adapter.isFallback) || SOFTWARE.test(adapter.name) }
    : undefined;
}

/**
 * @param {string} folder For the models and the browser's profile.
 * @param {string[]} args For the browser.
 */
export async function openBrowser(folder, args) {
  const mounts = { dist: DIST, packages: join(ROOT, 'peers'), stock: folder, page: join(ROOT, 'bench/peers/page') };
  const site = await startSite({}, { isolated: true, mounts, isCacheable: false });
  const address = `${site.origin}/page/index.html`;
  /** @type {(sets: string[][]) => Promise<[import('playwright-core').BrowserContext, Awaited<ReturnType<typeof findAdapter>>]>} */
  const start = async ([flags, ...others]) => {
    // With the last flag, an adapter tells its full name.
    const options = launchOptions({ webgpu: true, args: [...flags, ...args, '--enable-webgpu-developer-features'] });
    const context = await chromium.launchPersistentContext(join(folder, 'profile'), options);
    await context.pages()[0].goto(address);
    const adapter = await findAdapter(context.pages()[0]);
    return adapter?.isSoftware === false || !others.length
      ? [context, adapter]
      : context.close().then(() => start(others));
  };
  const [context, adapter] = await start(FLAG_SETS);

  return {
    origin: site.origin,
    version: context.browser()?.version(),
    adapter,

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
        const loaded = await page.evaluateHandle(
          async ({ script, options }) => ({ contender: await (await import(script)).load(options) }),
          { script: `./${script}.js`, options },
        );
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
