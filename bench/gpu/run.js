// Benchmarks WebGPU in Chromium on a machine with no network. bench/gpu/pack makes the bundle that it runs from.
//
//   ./run [--shape NAME …] [--prompt TOKENS …] [--tokens N] [--rounds N] [--minutes N] [--out FILE]
//         [--software] [--browser-arg=FLAG …]
//
// --minutes: what has not run by then is reported as such. Our own lanes go first.
// --software lets a software adapter run everything, which shows that it works and prints no time.

import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { ROOT } from '../../scripts/builds.js';
import { BASELINE, OURS, report } from './report.js';
import { writeGguf } from './seeded-gguf.js';
import { writeOnnx } from './seeded-onnx.js';
import { CONTEXT, SHAPES } from './shapes.js';
import { openBrowser } from './tabs.js';

/** @typedef {import('./report.js').Row} Row */
/** @typedef {import('./tabs.js').Handle} Handle */

const SCRIPTS = { [OURS]: 'photofinish', wllama: 'wllama', 'Transformers.js': 'transformers' };
/** Rounding can turn a choice between two tokens whose probabilities are this close. */
const NEAR_TIE = 0.98;

/** @returns {never} */
function refuse(/** @type {string} */ message) {
  console.error(message);
  process.exit(2);
}

function readOptions() {
  const { values } = parseArgs({
    options: {
      shape: { type: 'string', multiple: true, default: ['distilgpt2', 'smollm2-360m', 'llama-1b'] },
      prompt: { type: 'string', multiple: true, default: ['16', '512'] },
      tokens: { type: 'string', default: '64' },
      rounds: { type: 'string', default: '5' },
      minutes: { type: 'string', default: '7.5' },
      out: { type: 'string' },
      software: { type: 'boolean' },
      'browser-arg': { type: 'string', multiple: true, default: [] },
    },
  });
  const [tokens, rounds, minutes, ...prompts] = [values.tokens, values.rounds, values.minutes, ...values.prompt].map(
    Number,
  );
  if (!values.shape.every((name) => Object.hasOwn(SHAPES, name)))
    refuse(`--shape is one of ${Object.keys(SHAPES).join(', ')}.`);
  if (![tokens - 1, rounds, ...prompts].every((count) => Number.isInteger(count) && count >= 1))
    refuse('--prompt and --rounds are whole numbers from 1, and --tokens from 2.');
  if (Math.max(...prompts) + tokens >= CONTEXT) refuse(`--prompt and --tokens together must be under ${CONTEXT}.`);
  if (!(minutes > 0 && minutes <= 1440)) refuse('--minutes is a number above 0, up to 1440.');
  return { ...values, tokens, rounds, minutes, prompts };
}

const options = readOptions();
const { tokens, prompts } = options;
const texts = prompts.map((length) =>
  Array.from({ length }, (_, index) => String.fromCharCode(97 + ((index * index + 7 * index) % 23))).join(''),
);
const msLeft = () => Math.floor(options.minutes * 60_000 - performance.now());
const folder = mkdtempSync(join(tmpdir(), 'photofinish-gpu-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
const browser = await openBrowser(folder, options['browser-arg']);
const { adapter } = browser;
if (!adapter || (adapter.isSoftware && !options.software)) {
  await browser.close();
  const found = adapter
    ? `only a software adapter (${adapter.name}), whose times say nothing about a GPU`
    : 'no WebGPU adapter';
  refuse(
    `Chromium found ${found}. Check the driver and the Vulkan loader, or add --software to see that the rest works.`,
  );
}

/** @type {Row[]} */
const rows = [];
const gguf = (/** @type {string} */ shape) => join(folder, shape, 'int8.gguf');
const result = () =>
  `Chromium ${browser.version} on ${adapter.name}, with seeded weights.\n\n${report(rows, prompts, adapter.isSoftware)}\n`;

/**
 * A failure is noted on the rows, and the others go on.
 * @param {Row[]} concerned
 * @param {string} doing
 * @param {() => unknown} work
 */
async function attempt(concerned, doing, work) {
  console.error(doing);
  try {
    if (msLeft() <= 0) throw new Error('the time ran out');
    await work();
  } catch (error) {
    for (const row of concerned) row.failure ??= `${Object(error).message ?? error}`.split('\n')[0].slice(0, 300);
  }
  if (options.out) writeFileSync(options.out, result());
}

/** @type {(shape: string, runtime: string, precision: string, work: (row: Row) => unknown) => Promise<void>} */
function addRow(shape, runtime, precision, work) {
  const row = { shape, runtime, precision, rates: prompts.map(() => []), waits: prompts.map(() => []), answers: [] };
  rows.push(row);
  return attempt([row], `${shape} ${precision}: ${runtime}`, () => work(row));
}

/**
 * @param {Pick<Row, 'shape' | 'runtime' | 'precision'>} row
 * @param {'cpu' | 'gpu'} backend
 * @param {number} ms
 * @param {(contender: Handle) => Promise<void>} use
 */
function inTab({ shape, runtime, precision }, backend, ms, use) {
  const source = {
    id: shape,
    title: shape,
    files: [{ name: 'int8.gguf', url: `${browser.origin}/stock/${shape}/int8.gguf` }],
  };
  const threads = runtime === OURS && backend === 'gpu' ? 1 : Math.min(8, availableParallelism());
  const lane = {
    model: shape,
    precision: /** @type {'int8'} */ (precision),
    backend,
    threads,
    context: Math.max(...prompts) + tokens + 1,
    source,
    retunes: true,
  };
  return browser.inTab(Reflect.get(SCRIPTS, runtime), lane, ms, use);
}

/**
 * @param {Row} row
 * @param {number} ms
 */
const time = (row, ms) =>
  inTab(row, 'gpu', ms, async (contender) => {
    row.tuned = await contender.evaluate((own) => own.tuned);
    for (const [index, prompt] of texts.entries()) {
      // Peers compile their shaders as they meet each size.
      if (row.runtime !== OURS) await contender.evaluate((own, prompt) => own.write(prompt, 2), prompt);
      for (let round = 0; round < options.rounds; round++) {
        const { written, ms } = await contender.evaluate(
          async (own, { prompt, tokens }) => {
            const began = performance.now();
            return { written: await own.write(prompt, tokens), ms: performance.now() - began };
          },
          { prompt, tokens },
        );
        if (written.promptTokens !== prompts[index] || written.tokens !== tokens)
          throw new Error(`it read ${written.promptTokens} tokens and wrote ${written.tokens}`);
        row.rates[index].push(((tokens - 1) * 1000) / written.decodeMs);
        row.waits[index].push(written.ttftMs ?? ms - written.decodeMs);
        row.answers[index] = written;
      }
    }
    row.limit = (await contender.evaluate((own) => own.limit?.()))?.tokensPerS;
  });

/**
 * The CPU reads what our GPU lanes wrote. Their f32 is the same weights widened, so one CPU lane serves both.
 * @param {string} shape
 */
function checkOurs(shape) {
  const ours = rows.filter((row) => row.shape === shape && !row.failure);
  return attempt(ours, `${shape}: checking against the CPU`, () =>
    inTab({ shape, runtime: OURS, precision: 'int8' }, 'cpu', msLeft(), async (judge) => {
      const odds = new Map(ours.map((row) => [row, /** @type {number[]} */ ([])]));
      for (const [index, from] of prompts.entries()) {
        for (const [row, all] of odds)
          all.push(
            ...((await judge.evaluate((own, { ids, from }) => own.odds?.(ids, from), {
              ids: row.answers[index].ids ?? [],
              from,
            })) ?? []),
          );
      }
      for (const [row, all] of odds) {
        const same = all.filter((share) => share === 1).length;
        const wrong = all.filter((share) => !(share >= NEAR_TIE)).length;
        if (wrong || all.length !== tokens * prompts.length)
          row.failure = `${wrong} of its ${all.length} tokens are not the CPU's`;
        row.check = `${same} of ${all.length} tokens${same < all.length ? ', the rest near ties' : ''}`;
      }
    }),
  );
}

/**
 * A peer shows only its text, and rounds otherwise, so it passes if any answer starts as ours does.
 * @param {Row} row
 */
function checkPeer(row) {
  const known = rows.find((other) => other.shape === row.shape && other.check && !other.failure);
  if (!known || known.runtime !== OURS) return;
  const alike = row.answers.map(({ text }, index) => {
    const [theirs, ours] = [text, known.answers[index].text].map((whole) => whole.trim().split(' '));
    return [...ours, null].findIndex((word, at) => word !== theirs[at]);
  });
  if (!alike.some(Boolean)) throw new Error(`it wrote ${JSON.stringify(row.answers[0].text.slice(0, 60))}`);
  row.check = `the first ${alike.join(' and ')} words`;
}

/** @param {Row} row */
function timeBaseline(row) {
  const flags = [
    'bench',
    '--backend',
    'gpu',
    '--model',
    gguf(row.shape),
    '--precision',
    'int8',
    '--rounds',
    '1',
    '--json',
  ];
  const env = { ...process.env, PHOTOFINISH_CACHE: join(folder, 'cache') };
  const run = spawnSync(join(ROOT, 'photofinish'), flags, { env, timeout: msLeft(), encoding: 'utf8' });
  if (run.error) throw run.error;
  // A driver may have written lines of its own before the command's.
  const cause = run.stderr.match(/^(note|error): .*/gm)?.at(-1) ?? `it ended with ${run.signal ?? run.status}`;
  if (run.status !== 0) throw new Error(cause);
  const found = JSON.parse(run.stdout);
  const cases = found.cases.filter((/** @type {{ baseline: boolean }} */ { baseline }) => baseline);
  if (!cases.length) throw new Error(cause);
  if (found.software_adapter && !adapter?.isSoftware)
    throw new Error(`it found only ${found.processor}, a software adapter`);
  for (const { prompt_tokens, decode_tokens_per_s, ttft_ms } of cases) {
    row.rates[prompts.indexOf(prompt_tokens)]?.push(decode_tokens_per_s.median);
    row.waits[prompts.indexOf(prompt_tokens)]?.push(ttft_ms.median);
  }
}

for (const shape of options.shape) {
  mkdirSync(join(folder, shape), { recursive: true });
  if (msLeft() > 0) writeGguf(SHAPES[shape], gguf(shape));
  for (const precision of ['int8', 'f32']) await addRow(shape, OURS, precision, (row) => time(row, msLeft()));
  await checkOurs(shape);
}
// Only a bundle has the others. One that hangs gets half of the time that is left.
for (const [index, shape] of existsSync(join(ROOT, 'peers')) ? options.shape.entries() : []) {
  for (const runtime of ['Transformers.js', 'wllama']) {
    await addRow(shape, runtime, 'int8', async (row) => {
      if (runtime !== 'wllama') writeOnnx(SHAPES[shape], join(ROOT, `peers/${shape}.onnx`), join(folder, shape));
      await time(row, msLeft() / 2);
      checkPeer(row);
    });
  }
  if (index === 0) await addRow(shape, BASELINE, 'f32', timeBaseline);
}

rows.sort((one, other) => options.shape.indexOf(one.shape) - options.shape.indexOf(other.shape));
console.log(result());
await browser.close();
process.exitCode = rows.some((row) => row.runtime === OURS && row.failure) ? 1 : 0;
