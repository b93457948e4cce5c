// Measures what must hold over time: memory over 200 races, how soon Stop acts, and how cost grows with the input.
//
//   node bench/endurance.js [--part races|stop|scaling …] [--races N]
//
// It needs dist/ from `trunk build --release`, and Linux, where it reads each process's memory.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { COMMAND } from '../scripts/builds.js';
import { FIXTURES, TINY, catalogEntry, pull } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch, race, visit } from '../tests/browser/rig/visit.js';
import { spread } from './peers/results.js';

const { values: options } = parseArgs({
  options: {
    part: { type: 'string', multiple: true, default: ['races', 'stop', 'scaling'] },
    races: { type: 'string', default: '200' },
  },
});
const STORY = readFileSync(join(FIXTURES, 'story.txt'), 'utf8');

/**
 * A field of a process's status in MB, or 0 once the process has gone.
 * @param {number | undefined} process
 * @param {string} file
 * @param {string} field
 */
function megabytes(process, file, field) {
  try {
    return (
      Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${process}/${file}`, 'utf8'))?.[1] ?? 0) /
      1000
    );
  } catch {
    return 0;
  }
}

/** The model changes after five races of each ten, and two races in twenty are on the GPU, which a software adapter makes slow. */
async function races() {
  const site = await startSite({ 'test/gpt2': TINY, 'test/llama': join(FIXTURES, 'tiny-llama') });
  const browser = await launch({ webgpu: true });
  const page = await visit(await browser.newContext(), site, {
    model: 'test/gpt2',
    'max-tokens': '8',
    lanes: 'int8 f32@cpu',
  });
  const tab = await page.context().newCDPSession(page);
  const whole = await browser.newBrowserCDPSession();
  const measure = async () => {
    await page.evaluate(() => Reflect.set(window, 'reports', []));
    // An ended worker's memory goes some seconds later.
    await page.waitForTimeout(5000);
    await tab.send('HeapProfiler.collectGarbage');
    const { processInfo } = await whole.send('SystemInfo.getProcessInfo');
    const of = (/** @type {string} */ type) =>
      processInfo
        .filter((one) => one.type === type)
        .reduce((sum, { id }) => sum + megabytes(id, 'smaps_rollup', 'Anonymous'), 0);
    const wasm = await page.evaluate(
      async (script) => (await (await import(script)).default()).memory.buffer.byteLength / 1e6,
      './photofinish-page.js',
    );
    return {
      'The tab and its workers': of('renderer'),
      'The GPU’s process': of('GPU'),
      Both: of('renderer') + of('GPU'),
      'The page’s wasm memory': wasm,
    };
  };
  await page.locator('.settings summary').click();
  /** @type {Record<string, number>} */
  let early = {};
  for (let done = 0; done < Number(options.races); done++) {
    const model = done % 10 < 5 ? 'gpt2' : 'llama';
    const backend = done % 20 < 2 ? 'gpu' : 'cpu';
    await page.getByLabel('Model', { exact: true }).fill(`test/${model}`);
    await page.getByLabel('Backend', { exact: true }).selectOption(backend);
    if ((await race(page)).lanes[0].backend !== backend) throw new Error(await page.locator('.note').innerText());
    if (done === 9) early = await measure();
    if (done % 20 === 19) console.error(`${done + 1} races`);
  }
  console.log(`| MB | After 10 races | After ${options.races} | Change |\n|---|--:|--:|--:|`);
  for (const [name, late] of Object.entries(await measure())) {
    console.log(
      `| ${name} | ${early[name].toFixed(1)} | ${late.toFixed(1)} | ${(100 * (late / early[name] - 1)).toFixed(0)}% |`,
    );
  }
  await browser.close();
  site.close();
}

/** The slowest case that the catalog has: its largest model in f32 on one thread. */
async function stop() {
  const { repository } = catalogEntry('smollm2-360m');
  const site = await startSite({ [repository]: pull('smollm2-360m').folder });
  const browser = await launch();
  const page = await visit(await browser.newContext(), site);
  const waits = await page.evaluate(
    async ({ script, hub, story }) => {
      const lane = await (await import(script)).load({ model: 'smollm2-360m', precision: 'f32', backend: 'cpu', hub });
      const wait = async (/** @type {string} */ prompt, /** @type {number} */ afterMs) => {
        const controller = new AbortController();
        const running = lane
          .generate({ prompt, maxTokens: 500, temperature: 2, signal: controller.signal })
          .catch(() => {});
        await new Promise((resolve) => setTimeout(resolve, afterMs));
        const pressed = performance.now();
        controller.abort();
        await running;
        return performance.now() - pressed;
      };
      const [prefill, decoding] = /** @type {number[][]} */ ([[], []]);
      for (let round = 0; round < 12; round++) {
        prefill.push(await wait(`${round} ${story}`, 300 + 97 * round));
        decoding.push(await wait('Once', 400 + 13 * round));
      }
      return { prefill, decoding };
    },
    { script: './embed.js', hub: site.hub, story: STORY },
  );
  for (const [phase, times] of Object.entries(waits))
    console.log(`From Stop to an idle lane, during ${phase}: ${spread(times, 0)} ms`);
  await browser.close();
  site.close();
}

/** The command, with DistilGPT2. The smallest input stands for the time and the memory that loading takes. */
async function scaling() {
  const folder = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const file = (/** @type {string} */ text) => (writeFileSync(join(folder, 'input'), text), join(folder, 'input'));
  const words = (/** @type {number} */ count) => STORY.repeat(100).split(/\s+/).slice(0, count).join(' ');
  /** @type {[string, number, (size: number) => string[]][]} */
  const cases = [
    ['A prompt, in words', 70, (size) => ['generate', '--max-tokens', '1', '--prompt', words(size)]],
    ['A text, in words', 400, (size) => ['compare', '--text', file(words(size))]],
    [
      'A test set, in prompts',
      40,
      (size) => ['eval', '--set', file(Array.from({ length: size }, (_, index) => `${index} plus two is`).join('\n'))],
    ],
  ];
  console.log(
    '| Input | Usual | Seconds beyond loading | At ten times | Peak MB | At ten times |\n|---|--:|--:|--:|--:|--:|',
  );
  for (const [name, usual, flags] of cases) {
    const runs = [];
    for (const size of [2, usual, 10 * usual]) {
      const child = spawn(COMMAND, [...flags(size), '--json'], { stdio: ['ignore', 'pipe', 'inherit'] });
      const started = performance.now();
      let peak = 0;
      let json = '';
      const timer = setInterval(() => (peak = Math.max(peak, megabytes(child.pid, 'status', 'VmHWM'))), 10);
      child.stdout.on('data', (text) => (json += text));
      if ((await once(child, 'close'))[0] !== 0) throw new Error(`${name} failed.`);
      clearInterval(timer);
      runs.push({ seconds: (JSON.parse(json).ttft_ms ?? performance.now() - started) / 1000, peak });
    }
    const [least, ...others] = runs;
    console.log(
      `| ${[name, usual, ...others.map(({ seconds }) => (seconds - least.seconds).toFixed(2)), ...others.map(({ peak }) => peak.toFixed(0))].join(' | ')} |`,
    );
  }
  rmSync(folder, { recursive: true });
}

for (const [name, part] of Object.entries({ races, stop, scaling })) if (options.part.includes(name)) await part();
