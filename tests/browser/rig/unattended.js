// Opens a page in Firefox or in WebKit with no remote control, so the page itself reports how its race ended.
//
// A lane starts its threads with `new Worker` within a worker. Under WebDriver BiDi, about one such call in a hundred
// never returns (Firefox 153).

import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';

import { Browser, createProfile, launch } from '@puppeteer/browsers';

import { onPath } from '../../../scripts/find-browser.js';

/** @typedef {{ report?: unknown, scheme?: string, failure?: string }} Outcome */

/**
 * @typedef {object} Engine
 * @property {string} name
 * @property {boolean} isInstalled
 * @property {(url: string, profile: string) => Promise<ReturnType<typeof launch>>} open
 */

const firefox = ['firefox', 'firefox-esr'].map(onPath).find(Boolean);

/** @type {Engine} */
export const FIREFOX = {
  name: 'Firefox',
  isInstalled: Boolean(firefox),
  async open(url, profile) {
    await createProfile(Browser.FIREFOX, { path: profile, preferences: {} });
    return launch({ executablePath: firefox ?? '', args: ['--headless', '--profile', profile, url], env: process.env });
  },
};

/** WebKitGTK's own small browser, which Debian keeps in the folder of the machine's libraries. */
const miniBrowser = (existsSync('/usr/lib') ? readdirSync('/usr/lib') : [])
  .flatMap((machine) => ['4.1', '4.0'].map((api) => `/usr/lib/${machine}/webkit2gtk-${api}/MiniBrowser`))
  .find((path) => existsSync(path));

/** @type {Engine} */
export const WEBKIT = {
  name: 'WebKitGTK',
  isInstalled: Boolean(miniBrowser && onPath('xvfb-run')),
  async open(url, profile) {
    const env = { PATH: process.env.PATH, HOME: profile, TMPDIR: profile, WEBKIT_DISABLE_COMPOSITING_MODE: '1' };
    return launch({ executablePath: onPath('xvfb-run') ?? '', args: ['-a', miniBrowser ?? '', url], env });
  },
};

/**
 * The options of a test that needs this engine.
 * @param {Engine} engine
 */
export const needsEngine = ({ name, isInstalled }) => ({ skip: !isInstalled && `skipped, as there is no ${name}` });

const PATIENCE_MS = 240_000;

/**
 * Runs in the page. It claims four cores, so that there are threads on any machine.
 * @param {string} collector Where the outcome goes.
 * @param {number} patienceMs
 */
function watch(collector, patienceMs) {
  document.currentScript?.remove();
  Object.defineProperty(navigator, 'hardwareConcurrency', { value: 4 });
  const send = (/** @type {Outcome} */ outcome) => navigator.sendBeacon(collector, JSON.stringify(outcome));
  const root = () => document.querySelector('photo-finish')?.shadowRoot ?? document.body;
  document.addEventListener('result', (event) => {
    const scheme = root().querySelector('.frame')?.getAttribute('data-scheme') ?? undefined;
    send({ report: Reflect.get(event, 'detail'), scheme });
  });
  setInterval(() => {
    const failure = root().querySelector('.error')?.textContent;
    if (failure) send({ failure });
    else if (performance.now() > patienceMs) send({ failure: `No race ended. The page says: ${root().textContent}` });
  }, 1000);
}

/**
 * Serves `html` at `url`, where it starts a race by itself. Gives that race's report and its widget's colour scheme.
 * @param {Engine} engine
 * @param {Awaited<ReturnType<typeof import('./site.js').startSite>>} site
 * @param {string} url
 * @param {string} html
 */
export async function raceIn(engine, site, url, html) {
  const collector = createServer().listen(0, '127.0.0.1');
  await once(collector, 'listening');
  const { port } = /** @type {import('node:net').AddressInfo} */ (collector.address());
  const watcher = `<script>(${watch})('http://127.0.0.1:${port}', ${PATIENCE_MS / 2})</script>`;
  site.pages.set(new URL(url).pathname, { html: html + watcher });

  const profile = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const browser = await engine.open(url, profile);
  try {
    const [request] = await once(collector, 'request', { signal: AbortSignal.timeout(PATIENCE_MS) }).catch((cause) => {
      throw new Error(`${engine.name} sent nothing from ${url}. It printed: ${browser.getRecentLogs().join('\n')}`, {
        cause,
      });
    });
    const outcome = /** @type {Outcome} */ (await json(request));
    if (outcome.failure) throw new Error(outcome.failure);
    return outcome;
  } finally {
    await browser.close();
    collector.close().closeAllConnections();
    // Its other processes may still be writing there.
    rmSync(profile, { recursive: true, maxRetries: 10 });
  }
}
