// Times two builds in turns, through the JavaScript API in Chromium and through the command, and checks that they write
// the same tokens. Each folder has a dist/ and the command `photofinish`.
//
//   node bench/builds.js --before FOLDER [--after FOLDER] [--model ID …] [--precision P …] [--rounds N]
//
// Without --after, it takes this checkout's builds.

import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { COMMAND, DIST } from '../scripts/builds.js';
import { catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch } from '../tests/browser/rig/visit.js';

/** @typedef {{ dist: string, command: string }} Build */
/** @typedef {{ ids: number[], loadMs?: number, ttftMs: number, decodeTokensPerS: number }} Run */
/** @typedef {{ model: string, precision: string }} Lane */

const TOKENS = 48;
const WORDS = 'It was the last race of the season, and the crowd along the river had waited since dawn. '.repeat(6);

const { values } = parseArgs({
  options: {
    before: { type: 'string' },
    after: { type: 'string' },
    model: { type: 'string', multiple: true, default: ['distilgpt2', 'smollm2-135m'] },
    precision: { type: 'string', multiple: true, default: ['int8', 'f32'] },
    rounds: { type: 'string', default: '7' },
  },
});
if (!values.before) throw new Error('Give --before a folder with the earlier dist/ and photofinish.');

/** @type {(folder: string) => Build} */
const buildIn = (folder) => ({ dist: join(folder, 'dist'), command: join(folder, 'photofinish') });
const before = buildIn(values.before);
const after = values.after ? buildIn(values.after) : { dist: DIST, command: COMMAND };

/** @param {number[]} numbers */
const median = (numbers) => numbers.toSorted((one, other) => one - other)[numbers.length >> 1];

/**
 * @param {Build} build
 * @param {Lane} lane
 * @returns {Run}
 */
function runCommand({ command }, { model, precision }) {
  const flags = `generate --model ${model} --precision ${precision} --threads 1 --max-tokens ${TOKENS} --json`;
  const json = JSON.parse(execFileSync(command, [...flags.split(' '), '--prompt', WORDS], { encoding: 'utf8' }));
  return { ids: json.ids, ttftMs: json.ttft_ms, decodeTokensPerS: json.decode_tokens_per_s };
}

/**
 * It runs in the page.
 * @param {{ entry: string, options: object, prompt: string, maxTokens: number }} task
 * @returns {Promise<Run>}
 */
async function loadAndWrite({ entry, options, prompt, maxTokens }) {
  const { load } = await import(entry);
  const began = performance.now();
  const lane = await load({ ...options, backend: 'cpu', threads: 1 });
  const loadMs = performance.now() - began;
  // The browser optimizes code only once it has run.
  await lane.generate({ prompt: 'A', maxTokens: 8 });
  const answer = await lane.generate({ prompt, maxTokens });
  lane.dispose();
  return { ...answer, loadMs };
}

/**
 * Prints the medians of the rounds' ratios, with their range. The first round fills the caches, and does not count.
 * @param {string} name
 * @param {(build: Build) => Run | Promise<Run>} run
 */
async function compare(name, run) {
  /** @type {Map<Build, Run>[]} */
  const rounds = [];
  for (let round = 0; round <= Number(values.rounds); round++) {
    const runs = new Map();
    for (const build of round % 2 ? [after, before] : [before, after]) runs.set(build, await run(build));
    if (`${runs.get(before).ids}` !== `${runs.get(after).ids}`) throw new Error(`The tokens differ in ${name}.`);
    if (round > 0) rounds.push(runs);
  }
  const cell = (/** @type {'decodeTokensPerS' | 'ttftMs' | 'loadMs'} */ figure) => {
    const of = (/** @type {Build} */ build) => rounds.map((runs) => runs.get(build)?.[figure] ?? NaN);
    const ratios = of(after).map((value, round) => value / of(before)[round]);
    if (ratios.some(Number.isNaN)) return '–';
    const range = [Math.min(...ratios), Math.max(...ratios)].map((ratio) => ratio.toFixed(2)).join(' to ');
    return `${median(of(before)).toFixed(0)} → ${median(of(after)).toFixed(0)}, ${median(ratios).toFixed(2)}× (${range})`;
  };
  console.log(`| ${name} | ${cell('decodeTokensPerS')} | ${cell('ttftMs')} | ${cell('loadMs')} |`);
}

const repositories = Object.fromEntries(values.model.map((id) => [catalogEntry(id).repository, folderOf(id)]));
const site = await startSite(repositories, { mounts: { before: before.dist, after: after.dist } });
const browser = await launch();
try {
  const page = await browser.newPage();
  site.pages.set('/blank', { html: '' });
  await page.goto(`${site.origin}/blank`);
  console.log('| | Tokens/s | First token, ms | Loading from the cache, ms |\n|---|--:|--:|--:|');
  for (const model of values.model) {
    for (const precision of values.precision) {
      const task = { options: { model, precision, hub: site.hub }, prompt: WORDS, maxTokens: TOKENS };
      const entryOf = (/** @type {Build} */ build) => `/${build === before ? 'before' : 'after'}/api.js`;
      await compare(`${model} ${precision}, API`, (build) =>
        page.evaluate(loadAndWrite, { ...task, entry: entryOf(build) }),
      );
      await compare(`${model} ${precision}, command`, (build) => runCommand(build, { model, precision }));
    }
  }
} finally {
  await browser.close();
  site.close();
}
