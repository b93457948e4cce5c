// Measures the page in Chromium on DistilGPT2: speed, the page thread's longest task, and wasm memory.
//
//   node bench/race.js [--backend cpu|gpu] [--races N] [--model-folder DIR] [--browser-arg=FLAG …]
//
// It needs dist/ from `trunk build --release`. Without --model-folder, the command downloads the model.

import { cpus } from 'node:os';
import { parseArgs } from 'node:util';

import { pullDistilgpt2 } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch, race, visit } from '../tests/browser/rig/visit.js';

/** @typedef {import('playwright-core').Page} Page */

const { values: options } = parseArgs({
  options: {
    backend: { type: 'string', default: 'cpu' },
    races: { type: 'string', default: '7' },
    'model-folder': { type: 'string' },
    'browser-arg': { type: 'string', multiple: true },
  },
});

/**
 * @param {number[]} values
 * @param {number} digits
 */
function spread(values, digits) {
  const sorted = values.toSorted((a, b) => a - b);
  const median = (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
  return `${median.toFixed(digits)} (${sorted[0].toFixed(digits)} to ${sorted[sorted.length - 1].toFixed(digits)})`;
}

/**
 * Each lane's wasm memory in MB. It never shrinks, so its size now is its peak.
 * @param {Page} page
 */
function wasmMemory(page) {
  /** @param {string} script Starting a module that already runs gives its exports. */
  const measure = async (script) => (await (await import(script)).default()).memory.buffer.byteLength / 1e6;
  return Promise.all(page.workers().map((worker) => worker.evaluate(measure, `./${options.backend}-worker.js`)));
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

const { folder, skip } = options['model-folder'] ? { folder: options['model-folder'], skip: false } : pullDistilgpt2();
if (skip) throw new Error(String(skip));
const site = await startSite({ 'distilbert/distilgpt2': folder });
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

  const first = await visit(context, site, { backend: options.backend });
  const firstLoad = await timeLoading(first);
  /** @type {import('../tests/browser/rig/visit.js').Report[]} */
  const reports = [];
  for (let count = 0; count < Number(options.races); count++) reports.push(await race(first));
  if (reports[0].lanes[0].backend !== options.backend) throw new Error(await first.locator('.note').innerText());
  const processor = `${await first.locator('.backend dd').first().innerText()}. ${await first.locator('.note').innerText()}`;
  const memory = await wasmMemory(first);
  /** @type {string[]} */
  const longTasks = await first.evaluate(() => Reflect.get(window, 'longTasks'));
  await first.close();
  const second = await visit(context, site, { backend: options.backend });
  const secondLoad = await timeLoading(second);
  const secondMemory = await wasmMemory(second);

  const [fast, reference] = [0, 1].map((lane) => reports.map((report) => report.lanes[lane]));
  const ratios = fast.map((lane, index) => lane.decodeTokensPerS / reference[index].decodeTokensPerS);
  const total = (/** @type {number[]} */ sizes) => `${(sizes[0] + sizes[1]).toFixed(0)} MB (${sizes.map(Math.round).join(' + ')})`;
  console.log(`Chromium ${browser.version()} on ${cpus()[0].model}, ${cpus().length} cores. ${processor}`);
  console.log(`Median (range) of ${reports.length} races of 64 tokens, from their solo runs.\n`);
  for (const lanes of [fast, reference]) {
    const [rates, waits] = [lanes.map((lane) => lane.decodeTokensPerS), lanes.map((lane) => lane.ttftMs)];
    console.log(`${lanes[0].precision}: ${spread(rates, 1)} tokens/s, first token ${spread(waits, 1)} ms`);
  }
  console.log(`int8 ÷ f32: ${spread(ratios, 2)}`);
  console.log(`Page tasks over 50 ms, while loading or racing: ${longTasks.join(', ') || 'none'}`);
  console.log(`Peak wasm memory: ${total(memory)} on the first visit, ${total(secondMemory)} on the second`);
  console.log(`Press to first token: ${firstLoad} s from a hub on loopback, ${secondLoad} s from the cache`);
} finally {
  await browser.close();
  site.close();
}
