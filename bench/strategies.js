// Measures speculation and batching beside plain f32 in Chromium on the CPU, through the JavaScript API.
//
//   node bench/strategies.js [--model ID …] [--threads N …] [--strategy S …] [--rounds N] [--tokens N] [--verbose]
//
// It needs dist/ from `trunk build --release`. --verbose also prints the answers.

import { cpus } from 'node:os';
import { parseArgs } from 'node:util';

import { catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch } from '../tests/browser/rig/visit.js';
import PROMPTS from '../src/labs/prompts.json' with { type: 'json' };
import { ratioCell, spread } from './peers/results.js';

/** @typedef {import('../www/embed.js').Generation} Generation */

const { values: options } = parseArgs({
  options: {
    model: { type: 'string', multiple: true, default: ['distilgpt2', 'smollm2-135m'] },
    threads: { type: 'string', multiple: true, default: ['1', `${Math.min(8, cpus().length)}`] },
    strategy: { type: 'string', multiple: true },
    rounds: { type: 'string', default: '3' },
    tokens: { type: 'string', default: '48' },
    verbose: { type: 'boolean' },
  },
});

/** @type {(answers: Generation[], measure: (answer: Generation) => number) => number} */
const sum = (answers, measure) => answers.reduce((total, answer) => total + measure(answer), 0);

/** Whether over a quarter of its runs of four tokens are repeats, as in the speculation lab. */
function isLoop(/** @type {{ ids: number[] }} */ { ids }) {
  const runs = ids.slice(3).map((_, index) => `${ids.slice(index, index + 4)}`);
  return new Set(runs).size < 0.75 * runs.length;
}

/** @param {Generation[]} answers */
const rate = (answers) =>
  sum(answers, ({ ids }) => ids.length - 1) /
  sum(answers, ({ ids, decodeTokensPerS }) => (ids.length - 1) / (decodeTokensPerS ?? Infinity));

/**
 * Runs in the page. Gives each request the first seed with which plain f32 writes a whole answer that is no loop.
 * @param {{ page: string, lane: object, requests: import('../www/embed.js').GenerateOptions[] }} job
 */
async function seeded({ page, lane, requests }) {
  const { load } = await import(`${page}embed.js`);
  const plain = await load(lane);
  for (const request of requests) {
    for (request.seed = 1; request.seed < 20; request.seed++) {
      const answer = await plain.generate(request);
      if (!(await Reflect.get(globalThis, 'isLoop')(answer)) && answer.ids.length >= 16) break;
    }
  }
  plain.dispose();
  return requests;
}

/**
 * Runs in the page. The lanes take turns at each prompt.
 * @param {{ script: string, lane: object, strategy: string, requests: import('../www/embed.js').GenerateOptions[], rounds: number }} job
 * @returns {Promise<Generation[][][]>} By round, then plain and with the strategy, then by prompt.
 */
async function compare({ script, lane, strategy, requests, rounds }) {
  const { load } = await import(script);
  const lanes = [await load(lane), await load({ ...lane, strategy })];
  for (const lane of lanes) await lane.generate({ ...requests[0], maxTokens: 12 });
  const answers = Array.from({ length: rounds }, () => /** @type {Generation[][]} */ ([[], []]));
  for (const round of answers) {
    for (const [index, request] of requests.entries())
      for (const side of [index % 2, 1 - (index % 2)]) round[side].push(await lanes[side].generate(request));
  }
  for (const lane of lanes) lane.dispose();
  return answers;
}

const browser = await launch();
console.log(
  `Chromium ${browser.version()} on ${cpus()[0].model}, ${cpus().length} cores. A speed is the median (range) of ${options.rounds} rounds, and a ratio has its 95% interval over all answers.\n`,
);
console.log(
  '| Case | Strategy | Plain f32, tokens/s | With it | Ratio | Goal | Drafts kept |\n|---|---|--:|--:|--:|--:|--:|',
);
try {
  for (const model of options.model) {
    const folder = folderOf(model);
    const { repository, template } = catalogEntry(model);
    const site = await startSite({ [repository]: folder }, { isolated: true });
    const page = await browser.newPage();
    await page.exposeFunction('isLoop', isLoop);
    await page.goto(`${site.page}frame.html`);
    const chat = Boolean(template);
    const maxTokens = Number(options.tokens);
    const lane = { model, precision: 'f32', backend: 'cpu', hub: site.hub };
    const prompts = (chat ? PROMPTS.questions : PROMPTS.texts).map((prompt) => ({
      prompt,
      chat,
      maxTokens,
      temperature: 1,
    }));
    const varied = await page.evaluate(seeded, { page: site.page, lane, requests: prompts });
    const copies = (chat ? PROMPTS.chatCopies : PROMPTS.copies).map((prompt) => ({ prompt, chat, maxTokens: 40 }));
    const cases = [
      { strategy: 'draft=int8', requests: varied, goal: 1.8 },
      { strategy: 'draft=int4', requests: varied, goal: 1.8 },
      { strategy: 'draft=lookup', requests: copies, goal: 2 },
      { strategy: 'batch=8', requests: varied.slice(0, 3), goal: 2.5, users: 8 },
    ];
    for (const threads of new Set(options.threads.map(Number))) {
      for (const { strategy, requests, goal, users = 1 } of cases.filter(
        (one) => options.strategy?.includes(one.strategy) ?? true,
      )) {
        const rounds = await page.evaluate(compare, {
          script: `${site.page}embed.js`,
          lane: { ...lane, threads },
          strategy,
          requests,
          rounds: Number(options.rounds),
        });
        const [plain, own] = rounds[0];
        if (options.verbose) for (const { text } of own) console.error(JSON.stringify(text));
        if (plain.some(({ ids }, index) => `${ids}` !== `${own[index].ids}`))
          throw new Error(`${strategy} changed a token.`);
        const loop = plain.find(isLoop);
        if (loop) throw new Error(`An answer is a loop, which would flatter a draft: ${JSON.stringify(loop.text)}`);
        const before = rounds.map(([plain]) => rate(plain));
        const after = rounds.map(([, own]) => users * rate(own));
        const kept = (100 * sum(own, ({ work }) => work?.accepted ?? 0)) / sum(own, ({ work }) => work?.drafted ?? 0);
        /** @type {(side: number, users: number) => number[]} */
        const each = (side, users) => rounds.flatMap((round) => round[side].map((answer) => users * rate([answer])));
        const cells = [
          `${model}, ${threads} thread${threads > 1 ? 's' : ''}`,
          strategy,
          spread(before, 1),
          spread(after, 1),
          ratioCell(each(1, users), each(0, 1), goal),
          goal,
        ];
        console.log(`| ${cells.join(' | ')} | ${Number.isNaN(kept) ? '' : `${kept.toFixed(0)}%`} |`);
      }
    }
    await page.close();
    site.close();
  }
} finally {
  await browser.close();
}
