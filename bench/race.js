// Measures the page in Chromium: speed, the page thread's longest task, and wasm memory.
//
//   node bench/race.js [--model ID] [--preset ID] [--backend cpu|gpu] [--races N] [--lens]
//                      [--model-folder DIR] [--browser-arg=FLAG …]
//
// --lens also scores a short and a long text, and reports the memory after each.
// It needs dist/ from `trunk build --release`. Without --model-folder, the command downloads the model.

import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { FIXTURES, catalogEntry, pull } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch, press, race, visit, wasmBytes } from '../tests/browser/rig/visit.js';
import { spread } from './peers/results.js';

/** @typedef {import('playwright-core').Page} Page */

const { values: options } = parseArgs({
  options: {
    model: { type: 'string', default: 'distilgpt2' },
    preset: { type: 'string', default: 'int8' },
    backend: { type: 'string', default: 'cpu' },
    races: { type: 'string', default: '7' },
    lens: { type: 'boolean' },
    'model-folder': { type: 'string' },
    'browser-arg': { type: 'string', multiple: true },
  },
});

/** @param {Page} page */
async function wasmMemory(page) {
  return (await wasmBytes(page)).map((bytes) => bytes / 1e6);
}

/**
 * Races once, and returns the seconds from the press to the first token.
 * @param {Page} page
 */
async function timeLoading(page) {
  const started = performance.now();
  const hasText = () => document.querySelector('.written')?.textContent;
  const racing = page.waitForFunction(hasText, null, { timeout: 600_000, polling: 50 });
  const [ended] = await Promise.all([racing.then(() => performance.now()), race(page)]);
  return ((ended - started) / 1000).toFixed(1);
}

/**
 * Scores a text of one's own, and says what memory the workers and the page then hold.
 * @param {Page} page
 * @param {number} repeats How often the text is repeated.
 */
async function measureLens(page, repeats) {
  await page.locator('.own-text').evaluate((details) => details.setAttribute('open', ''));
  await page.getByLabel('Text to score').fill(readFileSync(join(FIXTURES, 'story.txt'), 'utf8').repeat(repeats));
  await press(page, 'Score it');
  await page.locator('.own-text progress').waitFor();
  await page.locator('.own-text progress').waitFor({ state: 'detached', timeout: 3_600_000 });
  const tokens = await page.locator('.quality td').first().innerText();
  const workers = (await wasmMemory(page)).reduce((sum, size) => sum + size);
  const own = await page.evaluate(
    async (script) => (await (await import(script)).default()).memory.buffer.byteLength / 1e6,
    './photofinish-page.js',
  );
  return `After the lens on ${tokens} tokens: ${workers.toFixed(1)} MB of wasm memory in the workers, ${own.toFixed(1)} MB in the page`;
}

const { folder, skip } = options['model-folder']
  ? { folder: options['model-folder'], skip: false }
  : pull(options.model);
if (skip) throw new Error(String(skip));
const { repository } = catalogEntry(options.model);
const query = { model: options.model, preset: options.preset, backend: options.backend };
const site = await startSite({ [repository]: folder }, { isolated: true });
const browser = await launch({ webgpu: options.backend === 'gpu', args: options['browser-arg'] });
try {
  const context = await browser.newContext();
  // The browser reports only tasks of over 50 ms. Each is noted with what the page says it is doing.
  await context.addInitScript(() => {
    Reflect.set(window, 'longTasks', []);
    const note = (/** @type {PerformanceEntry} */ task) => {
      const doing = document.querySelector('.doing')?.textContent;
      if (doing?.endsWith('…')) Reflect.get(window, 'longTasks').push(`${task.duration} ms (${doing})`);
    };
    new PerformanceObserver((tasks) => tasks.getEntries().forEach(note)).observe({ type: 'longtask' });
  });

  const first = await visit(context, site, query);
  const firstLoad = await timeLoading(first);
  /** @type {import('../tests/browser/rig/visit.js').Report[]} */
  const reports = [];
  for (let count = 0; count < Number(options.races); count++) reports.push(await race(first));
  if (reports[0].lanes[0].backend !== options.backend) throw new Error(await first.locator('.note').innerText());
  const processor = `${await first.locator('.backend dd').first().innerText()}. ${await first.locator('.note').innerText()}`;
  const memory = await wasmMemory(first);
  /** @type {string[]} */
  const longTasks = await first.evaluate(() => Reflect.get(window, 'longTasks'));
  const lensLines = [];
  for (const repeats of options.lens ? [1, 10] : []) lensLines.push(await measureLens(first, repeats));
  await first.close();
  const second = await visit(context, site, query);
  const secondLoad = await timeLoading(second);
  const secondMemory = await wasmMemory(second);

  const runs = reports[0].lanes.map((_, lane) => reports.map((report) => report.lanes[lane]));
  const total = (/** @type {number[]} */ sizes) =>
    `${sizes.reduce((sum, size) => sum + size).toFixed(0)} MB (${sizes.map(Math.round).join(' + ')})`;
  console.log(`Chromium ${browser.version()} on ${cpus()[0].model}, ${cpus().length} cores. ${processor}`);
  console.log(`Median (range) of ${reports.length} races of 64 tokens, from their solo runs.\n`);
  for (const lanes of runs) {
    const rates = lanes.map((lane) => lane.decodeTokensPerS);
    const waits = lanes.map((lane) => lane.ttftMs);
    console.log(`${lanes[0].precision}: ${spread(rates, 1)} tokens/s, first token ${spread(waits, 1)} ms`);
  }
  for (const [lane, next] of runs.slice(1).entries()) {
    const ratios = runs[lane].map((run, index) => run.decodeTokensPerS / next[index].decodeTokensPerS);
    console.log(`${runs[lane][0].precision} ÷ ${next[0].precision}: ${spread(ratios, 2)}`);
  }
  for (const line of lensLines) console.log(line);
  console.log(`Page tasks over 50 ms, while loading or racing: ${longTasks.join(', ') || 'none'}`);
  console.log(`Peak wasm memory: ${total(memory)} on the first visit, ${total(secondMemory)} on the second`);
  console.log(`Press to first token: ${firstLoad} s from a hub on loopback, ${secondLoad} s from the cache`);
} finally {
  await browser.close();
  site.close();
}
