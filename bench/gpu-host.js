// Measures the host's side of the GPU path, with DistilGPT2 in the page and a stand-in for the GPU. It needs no GPU.
//
//   node bench/gpu-host.js [--races N]
//
// It needs dist/ from `trunk build --release`.

import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';

import { DIST, catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { prepend, startSite } from '../tests/browser/rig/site.js';
import { standIn } from '../tests/browser/rig/stand-in.js';
import { launch, press, race, visit } from '../tests/browser/rig/visit.js';
import { markdown, spread } from './peers/results.js';

/** @typedef {import('playwright-core').Page} Page */

const MODEL = 'distilgpt2';
/** Of a token in int8, while the context is short. */
const DISPATCHES = 34;

const races = Number(parseArgs({ options: { races: { type: 'string', default: '5' } } }).values.races);
if (!(Number.isInteger(races) && races >= 1)) throw new Error('--races is a whole number from 1.');
const folder = folderOf(MODEL);
const site = await startSite({ [catalogEntry(MODEL).repository]: folder }, { isolated: true });
const browser = await launch({ webgpu: true });
const context = await browser.newContext();

/**
 * Both lanes are int8, so they share one worker.
 * @param {Parameters<typeof standIn>[0]} device
 * @param {Record<string, string>} query
 * @param {(page: Page) => Promise<number>} measure
 */
async function repeat(device, query, measure) {
  site.faults.set('gpu-worker.js', prepend(standIn(device)));
  const page = await visit(context, site, { model: MODEL, backend: 'gpu', lanes: 'int8 int8', ...query });
  const values = /** @type {number[]} */ ([]);
  // The first time also loads the model.
  for (let count = 0; count <= races; count++) values.push(await measure(page));
  if (!(await page.locator('.backend dd').first().innerText()).startsWith('WebGPU'))
    throw new Error(await page.locator('.note').innerText());
  await page.close();
  console.error(device, query, values.map(Math.round));
  return spread(values.slice(1), 0);
}

/** @param {Page} page */
const reported = async (page) => (await race(page)).lanes[0].decodeTokensPerS;

/**
 * By the page's own clock, from the first tokens that reach it to the last, while it draws them.
 * @param {Page} page
 */
async function streamed(page) {
  await page.evaluate(() => Reflect.set(window, 'arrivals', []));
  await race(page);
  return page.evaluate(() => {
    /** @type {[number, number][]} */
    const [first, ...rest] = Reflect.get(window, 'arrivals');
    return (rest.reduce((sum, [, count]) => sum + count, 0) * 1000) / (rest[rest.length - 1][0] - first[0]);
  });
}

/**
 * From the press until the page says that it has stopped, which it does once the GPU is idle.
 * @param {Page} page
 */
async function stopping(page) {
  // A lane would reuse its cache for a prompt that starts as the last one did.
  await page.locator('#prompt').fill(`${Math.random()}${' word'.repeat(900)}`);
  await press(page, 'Race');
  await page.getByText('Racing side by side').waitFor({ timeout: 600_000 });
  await page.waitForTimeout(300 + Math.random() * 500);
  return page
    .getByRole('button', { name: 'Stop', exact: true })
    .first()
    .evaluate(async (/** @type {HTMLElement} */ button) => {
      if (document.querySelector('.written')?.textContent) throw new Error('The prompt was over before Stop.');
      const pressed = performance.now();
      button.click();
      while (!document.querySelector('.doing')?.textContent?.startsWith('Stopped'))
        await new Promise((resolve) => setTimeout(resolve));
      return performance.now() - pressed;
    });
}

try {
  await context.addInitScript(() => {
    window.Worker = class extends Worker {
      constructor(/** @type {string | URL} */ script, /** @type {WorkerOptions=} */ options) {
        super(script, options);
        this.addEventListener(
          'message',
          ({ data }) =>
            data.news?.tokens && Reflect.get(window, 'arrivals')?.push([performance.now(), data.news.tokens.length]),
        );
      }
    };
  });
  const lines = [
    [
      'No work: tokens/s that reach the page, in answers of 1,000',
      await repeat({}, { 'max-tokens': '1000' }, streamed),
      'over 3,000',
    ],
    ['No work: tokens/s that a race reports', await repeat({}, {}, reported), 'over 3,000'],
  ];
  for (const rate of [150, 700, 2000]) {
    lines.push([
      `${rate} tokens/s, answers on a 100 ms tick: reported`,
      await repeat({ dispatchMs: 1000 / rate / DISPATCHES, tickMs: 100 }, {}, reported),
      'within 10%',
    ]);
  }
  lines.push([
    'Stop in a long prompt, at 15 ms a dispatch, ms',
    await repeat({ dispatchMs: 15 }, {}, stopping),
    'under 200',
  ]);
  const bytes = ['gpu-worker_bg.wasm', 'gpu-worker.js'].reduce(
    (sum, name) => sum + gzipSync(readFileSync(join(DIST, name)), { level: 9 }).length,
    0,
  );
  lines.push(['The GPU worker, gzipped kB', (bytes / 1000).toFixed(0), '']);
  console.log(
    `Chromium ${browser.version()} on ${cpus()[0].model}, ${cpus().length} cores. Median (range) of ${races}.\n`,
  );
  console.log(markdown(['', 'Measured', 'Goal'], 1, lines));
} finally {
  await browser.close();
  site.close();
}
