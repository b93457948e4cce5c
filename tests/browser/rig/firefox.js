// Opens a page in Firefox with no remote control, so the page itself reports how its race ended.
//
// A lane starts its threads with `new Worker` within a worker. Under WebDriver BiDi, about one such call in a hundred
// never returns (Firefox 153).

import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';

import { Browser, createProfile, launch } from '@puppeteer/browsers';

import { onPath } from '../../../scripts/find-browser.js';

/** @typedef {{ report?: unknown, scheme?: string, failure?: string }} Outcome */

export const FIREFOX_NAMES = ['firefox', 'firefox-esr'];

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
 * @param {Awaited<ReturnType<typeof import('./site.js').startSite>>} site
 * @param {string} url
 * @param {string} html
 */
export async function raceInFirefox(site, url, html) {
  const collector = createServer().listen(0, '127.0.0.1');
  await once(collector, 'listening');
  const { port } = /** @type {import('node:net').AddressInfo} */ (collector.address());
  const watcher = `<script>(${watch})('http://127.0.0.1:${port}', ${PATIENCE_MS / 2})</script>`;
  site.pages.set(new URL(url).pathname, { html: html + watcher });

  const profile = mkdtempSync(join(tmpdir(), 'photofinish-'));
  await createProfile(Browser.FIREFOX, { path: profile, preferences: {} });
  const firefox = launch({
    executablePath: FIREFOX_NAMES.map(onPath).find(Boolean) ?? FIREFOX_NAMES[0],
    args: ['--headless', '--profile', profile, url],
    env: process.env,
  });
  try {
    const [request] = await once(collector, 'request', { signal: AbortSignal.timeout(PATIENCE_MS) }).catch((cause) => {
      throw new Error(`Firefox sent nothing from ${url}. It printed: ${firefox.getRecentLogs().join('\n')}`, { cause });
    });
    const outcome = /** @type {Outcome} */ (await json(request));
    if (outcome.failure) throw new Error(outcome.failure);
    return outcome;
  } finally {
    await firefox.close();
    collector.close().closeAllConnections();
    // Its other processes may still be writing there.
    rmSync(profile, { recursive: true, maxRetries: 10 });
  }
}
