// Times a lane's shortcuts and its other waits, in Chromium on the CPU, through the JavaScript API.
//
//   node bench/shortcuts.js [--part screen|context|choices|busy …] [--seconds N]
//
// It needs dist/ from `trunk build --release`, and the command. --seconds is how long one comparison may go on.

import { spawn } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';

import { catalogEntry, pull } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch } from '../tests/browser/rig/visit.js';
import { CHOICES } from './inputs.js';
import { markdown, ratioCell, spread, takeTurns } from './peers/results.js';

/** @typedef {import('../www/embed.js').LoadOptions} LoadOptions */
/** @typedef {import('../www/embed.js').GenerateOptions} GenerateOptions */
/** @typedef {(options: GenerateOptions) => Promise<import('../www/embed.js').Generation>} Generate */

const SMALL = 'distilgpt2';
const CHATTY = 'smollm2-135m';
const THREADS = Math.min(8, availableParallelism());
const PROMPTS = ['The lighthouse keeper opened the door and', 'To change a tyre, first', 'In 1969, a small town'];
/** About sixteen tokens. */
const SENTENCE = ' It was the last race of the season, and the whole town was there.';

const PARTS = { screen, context, choices, busy };
const { values: options } = parseArgs({
  options: {
    part: { type: 'string', multiple: true, default: Object.keys(PARTS) },
    seconds: { type: 'string', default: '10' },
  },
});

const folders = [SMALL, CHATTY].map((id) => [catalogEntry(id).repository, pull(id).folder]);
const site = await startSite(Object.fromEntries(folders), { isolated: true, isCacheable: false });
const browser = await launch();
let page = await browser.newPage();
/** @type {string[][]} */
const rows = [];

/**
 * @param {LoadOptions} lane
 * @returns {Promise<Generate>}
 */
async function load(lane) {
  const job = { script: `${site.page}embed.js`, lane: { hub: site.hub, backend: 'cpu', ...lane } };
  const handle = await page.evaluateHandle(async ({ script, lane }) => (await import(script)).load(lane), job);
  return (request) => handle.evaluate((own, request) => own.generate(request), request);
}

/** @type {(generate: Generate, request?: Partial<GenerateOptions>) => (turn: number) => Promise<number>} */
const decoding = (generate, request) => async (turn) => {
  const answer = await generate({ prompt: PROMPTS[turn % PROMPTS.length], maxTokens: 32, seed: turn, ...request });
  return Number(answer.decodeTokensPerS);
};

/**
 * Adds a row for each side but the last, which the others are held against.
 * @param {Record<string, (turn: number) => Promise<number>>} sides
 */
async function compare(sides) {
  for (const warmUp of Object.values(sides)) await warmUp(1);
  const all = Object.entries(await takeTurns(sides, Number(options.seconds)));
  const [base, known] = all[all.length - 1];
  for (const [name, found] of all.slice(0, -1))
    rows.push([name, base, spread(found), spread(known), ratioCell(found, known)]);
}

async function screen() {
  for (const lane of [
    { model: SMALL, threads: 1 },
    { model: CHATTY, threads: THREADS },
  ]) {
    const screened = await load(lane);
    const whole = await load({ ...lane, screen: false });
    const full = await load({ ...lane, precision: 'f32' });
    const name = `${lane.model} int8 on ${lane.threads}, tokens/s`;
    await compare({ [name]: decoding(screened), 'screen=off': decoding(whole), f32: decoding(full) });
    const sampled = { temperature: 1 };
    await compare({ [`${name}, sampled`]: decoding(screened, sampled), 'screen=off': decoding(whole, sampled) });
  }
}

/** The long prompt is read once, and each turn goes on from it. */
async function context() {
  const lane = { model: CHATTY, threads: THREADS };
  const long = { prompt: `Yes.${SENTENCE.repeat(267)} The` };
  await compare({
    'After 4,000 tokens, tokens/s': decoding(await load(lane), long),
    'The same with kv=f32': decoding(await load({ ...lane, kv: 'f32' }), long),
    'after a few': decoding(await load(lane)),
  });
}

async function choices() {
  const generate = await load({ model: CHATTY, threads: THREADS });
  /** @type {(choices: string[]) => (turn: number) => Promise<number>} */
  const choosing = (choices) => async () => {
    // The lane must not go on from the prompt that it has just read.
    await generate({ prompt: 'No', maxTokens: 1 });
    return (await generate({ prompt: `${SENTENCE} The customer wants to`, choices })).ttftMs;
  };
  await compare({ '150 choices of two words, ms': choosing(CHOICES), two: choosing([CHOICES[0], CHOICES[149]]) });
}

/** Other programs want every core. */
async function busy() {
  const many = await load({ model: SMALL, threads: THREADS });
  const one = await load({ model: SMALL, threads: 1 });
  /** @type {(generate: Generate) => (turn: number) => Promise<number>} */
  const firstToken = (generate) => async (turn) =>
    (await generate({ prompt: `${turn % 2 ? 'Yes' : 'Well'}.${SENTENCE.repeat(2)}`, maxTokens: 1 })).ttftMs;
  const hogs = cpus().map(() => spawn(process.execPath, ['--eval', 'for (;;);']));
  try {
    await compare({ [`${THREADS} threads on busy cores, tokens/s`]: decoding(many), one: decoding(one) });
    await compare({ 'Their first token, ms': firstToken(many), one: firstToken(one) });
  } finally {
    for (const hog of hogs) hog.kill();
  }
}

try {
  for (const [, part] of Object.entries(PARTS).filter(([name]) => options.part.includes(name))) {
    await page.goto(`${site.page}frame.html`);
    await part();
    await page.close();
    page = await browser.newPage();
  }
  const table = markdown(['Measured', 'Against', 'It', 'The other', 'Ratio'], 2, rows);
  console.log(`${cpus()[0].model}. Chromium ${browser.version()}.\n\n${table}`);
} finally {
  await browser.close();
  site.close();
}
