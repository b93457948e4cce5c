// Measures llama.cpp's mixes and the 16-bit lanes beside our int8, in Chromium on the CPU, through the JavaScript API.
//
//   node bench/formats.js [--model ID …] [--mix Q4_K_M …] [--precision bf16 …] [--threads N …] [--rounds N]
//
// It needs dist/ from `trunk build --release`, the command, and `llama-quantize` on the PATH.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { catalogEntry, photofinish, pull } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch } from '../tests/browser/rig/visit.js';

const { values: options } = parseArgs({
  options: {
    model: { type: 'string', multiple: true, default: ['smollm2-135m', 'granite-4.0-350m'] },
    mix: { type: 'string', multiple: true, default: ['Q4_K_M', 'Q5_K_M', 'Q6_K', 'IQ4_XS'] },
    precision: { type: 'string', multiple: true, default: ['bf16', 'f16', 'f32'] },
    threads: { type: 'string', multiple: true, default: ['1', `${Math.min(8, cpus().length)}`] },
    rounds: { type: 'string', default: '7' },
  },
});

/** @param {number[]} values */
const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

/**
 * Runs in the page. The two lanes take turns.
 * @param {{ script: string, pair: object[], rounds: number }} job
 * @returns {Promise<number[][]>} By round, each lane's tokens per second.
 */
async function compare({ script, pair, rounds }) {
  const { load } = await import(script);
  const lanes = [await load(pair[0]), await load(pair[1])];
  const rates = /** @type {number[][]} */ ([]);
  for (let round = 0; round <= rounds; round++) {
    const request = { prompt: 'The lighthouse keeper opened the door and', maxTokens: 24 };
    rates.push([
      (await lanes[0].generate(request)).decodeTokensPerS,
      (await lanes[1].generate(request)).decodeTokensPerS,
    ]);
  }
  for (const lane of lanes) lane.dispose();
  // The first round warms the code up.
  return rates.slice(1);
}

/** @param {string} file */
function laneBytes(file) {
  const { stdout } = photofinish('bench', '--model', file, '--precision', 'int8', '--rounds', '1', '--json');
  return /** @type {number} */ (JSON.parse(stdout).cases[0].weight_bytes);
}

console.log(
  '| Model | Lane | Threads | Tokens/s | int8 | Ratio, and its range | Weights ÷ file |\n|---|---|--:|--:|--:|--:|--:|',
);
for (const model of options.model) {
  const files = mkdtempSync(join(tmpdir(), 'photofinish-'));
  photofinish('quantize', '--model', model, '--precision', 'bf16', '--out', join(files, 'full.gguf'));
  const site = await startSite(
    { [catalogEntry(model).repository]: pull(model).folder },
    { isolated: true, mounts: { files }, isCacheable: false },
  );
  const browser = await launch();
  /** @type {{ name: string, lane: object, size?: string }[]} */
  const cases = options.mix.map((name) => {
    execFileSync('llama-quantize', ['full.gguf', `${name}.gguf`, name], { cwd: files, stdio: 'ignore' });
    const file = join(files, `${name}.gguf`);
    return { name, lane: { model: `/files/${name}.gguf` }, size: (laneBytes(file) / statSync(file).size).toFixed(2) };
  });
  cases.push(...options.precision.map((precision) => ({ name: precision, lane: { precision } })));
  for (const { name, lane, size = '' } of cases) {
    const page = await browser.newPage();
    await page.goto(`${site.page}frame.html`);
    for (const threads of options.threads.map(Number)) {
      const int8 = { model, hub: site.hub, backend: 'cpu', threads };
      const job = {
        script: `${site.page}embed.js`,
        pair: [{ ...int8, ...lane }, int8],
        rounds: Number(options.rounds),
      };
      const rates = await page.evaluate(compare, job);
      const ratios = rates.map(([own, usual]) => own / usual);
      const [own, usual] = [0, 1].map((side) => median(rates.map((round) => round[side])).toFixed(1));
      const [middle, low, high] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((ratio) =>
        ratio.toFixed(2),
      );
      console.log(`| ${model} | ${name} | ${threads} | ${own} | ${usual} | ${middle} (${low}–${high}) | ${size} |`);
    }
    await page.close();
  }
  await browser.close();
  site.close();
  rmSync(files, { recursive: true });
}
