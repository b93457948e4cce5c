// Times each feature through the page, the API in Chromium, Node.js and the command, on a small and a large input.
// A time goes from a stored model to the whole result, so it includes loading.
//
//   node bench/interfaces.js [FEATURE …]
//
// It needs dist/ from `trunk build --release`, and the command.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

import { chromium } from 'playwright-core';

import { runLab } from '../tests/browser/rig/lab.js';
import { DIST, catalogEntry, folderOf, photofinish } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launchOptions, listen, press, race } from '../tests/browser/rig/visit.js';
import { CHOICES, TOOLS, prose } from './inputs.js';
import { markdown } from './peers/results.js';

/** @typedef {import('playwright-core').Page} Page */
/**
 * @typedef {object} Job One input of a feature, as each interface that has the feature takes it.
 * @property {string} model
 * @property {[file: string, query: Record<string, string>, run: (page: Page) => Promise<unknown>]} [page]
 * @property {{ generate: object } | { compare: object }} [call]
 * @property {string[]} command
 */

const [SMALL, CHATTY, CALLER, ENCODER] = ['distilgpt2', 'smollm2-135m', 'granite-4.0-350m', 'all-minilm-l6-v2'];
const SCHEMA = {
  type: 'object',
  properties: { topic: { enum: ['law', 'sport'] }, isFormal: { type: 'boolean' } },
  required: ['topic', 'isFormal'],
  additionalProperties: false,
};
const scratch = mkdtempSync(join(tmpdir(), 'photofinish-'));

/** @type {(name: string, text: string) => string} */
function file(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

/** @param {number} count */
function rows(count) {
  const words = prose(1500).replaceAll(/[",]/g, '').split(' ');
  const row = (/** @type {unknown} */ _, /** @type {number} */ at) =>
    `${words.slice(at % 1400, (at % 1400) + 12).join(' ')} ${at}${CHOICES[at % 5]},${CHOICES[at % 5].trim()}`;
  return ['prompt,expected', ...Array.from({ length: count }, row)].join('\n');
}

/** @type {(start: (page: Page) => Promise<unknown>, panel: string) => (page: Page) => Promise<void>} */
const untilIdle = (start, panel) => async (page) => {
  await start(page);
  await page.locator(`${panel} progress`).waitFor();
  await page.locator(`${panel} progress`).waitFor({ state: 'detached', timeout: 600_000 });
  for (const error of await page.locator('.error').allTextContents()) throw new Error(error);
};

/** @type {(model: string, generate: { prompt: string } & Record<string, unknown>, flags: string[], query?: Record<string, string>) => Job} */
const asking = (model, generate, flags, query) => ({
  model,
  page: query && ['', { prompt: generate.prompt, temperature: '0', ...query }, race],
  call: { generate },
  command: ['generate', '--prompt', generate.prompt, ...flags],
});

/** @type {Record<string, [about: string, sizes: number[], job: (size: number) => Job]>} */
const FEATURES = {
  write: ['64 tokens after # words', [10, 600], (words) => asking(SMALL, { prompt: prose(words) }, [], {})],
  choose: [
    'One of # choices',
    [2, 150],
    (count) => {
      const choices = CHOICES.slice(0, count);
      const flags = choices.flatMap((choice) => ['--choice', choice]);
      return asking(SMALL, { prompt: 'The customer wants to', choices }, flags, { choices: choices.join('\n') });
    },
  ],
  json: [
    'JSON about # words',
    [10, 600],
    (words) => {
      const schema = JSON.stringify(SCHEMA);
      const flags = ['--chat', '--schema', file('schema.json', schema)];
      return asking(CHATTY, { prompt: prose(words), chat: true, schema }, flags, { chat: 'on', schema });
    },
  ],
  tools: [
    'A tool call after # words',
    [10, 600],
    (words) => {
      const prompt = `${prose(words)}\n\nWhat is the weather in Oslo?`;
      const flags = ['--tools', file('tools.json', JSON.stringify(TOOLS)), '--tool-choice', 'required'];
      return asking(CALLER, { prompt, tools: TOOLS, toolChoice: 'required' }, flags);
    },
  ],
  score: [
    'The cost of int8 on # words',
    [100, 1000],
    (words) => {
      const score = async (/** @type {Page} */ page) => {
        await page.locator('.own-text summary').click();
        await page.getByLabel('Text to score').fill(prose(words));
        await press(page, 'Score it');
      };
      return {
        model: SMALL,
        page: ['', {}, untilIdle(score, '.own-text')],
        call: { compare: { text: prose(words) } },
        command: ['compare', '--text', file('text.txt', prose(words))],
      };
    },
  ],
  test: [
    'A test set of # rows',
    [10, 100],
    (count) => ({
      model: SMALL,
      page: ['', { set: rows(count) }, untilIdle((page) => press(page, 'Run the test set'), '.test-set')],
      command: ['eval', '--set', file('set.csv', rows(count))],
    }),
  ],
  learn: [
    'Heads fitted to # examples',
    [100, 1000],
    (count) => ({
      model: ENCODER,
      page: ['labs.html', { lab: 'finetune', set: rows(count) }, runLab],
      command: [
        'finetune',
        '--epochs',
        '0',
        '--set',
        file('set.csv', rows(count)),
        '--out',
        join(scratch, `${count}.gguf`),
      ],
    }),
  ],
};

const models = [SMALL, CHATTY, CALLER, ENCODER].map((id) => [catalogEntry(id).repository, folderOf(id)]);
const site = await startSite(Object.fromEntries(models), { isolated: true });
// Without a name, the profile is a temporary folder.
const context = await chromium.launchPersistentContext('', launchOptions());

/**
 * Runs in a page or in Node.js.
 * @param {{ script: string, options: object, call: any }} job
 */
async function callApi({ script, options, call }) {
  const { load, compare } = await import(script);
  await (call.compare ? compare({ ...options, ...call.compare }) : (await load(options)).generate(call.generate));
}

/** @param {() => unknown} work */
async function seconds(work) {
  const began = performance.now();
  await work();
  return ((performance.now() - began) / 1000).toFixed(1);
}

/** @type {(address: string, work: (page: Page) => Promise<unknown>) => Promise<string>} */
async function inTab(address, work) {
  const page = await listen(context, site.page + address);
  await page.waitForLoadState('networkidle');
  return seconds(() => work(page)).finally(() => page.close());
}

/** @type {Record<string, (job: Job) => Promise<string> | undefined>} */
const INTERFACES = {
  Page: ({ model, page }) =>
    page && inTab(`${page[0]}?hub=${site.hub}#${new URLSearchParams({ model, ...page[1] })}`, page[2]),
  API: ({ model, call }) =>
    call &&
    inTab('frame.html', (page) =>
      page.evaluate(callApi, { script: `${site.page}embed.js`, options: { model, hub: site.hub }, call }),
    ),
  'Node.js': ({ model, call }) => {
    const job = JSON.stringify({ script: pathToFileURL(join(DIST, 'embed.js')), options: { model }, call });
    return call && seconds(() => execFileSync('node', ['--input-type=module', '-e', `await (${callApi})(${job})`]));
  },
  Command: ({ model, command }) =>
    seconds(() => {
      const { status, stderr } = photofinish(...command, '--model', model);
      if (status !== 0) throw new Error(stderr);
    }),
};

try {
  const lines = [];
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(FEATURES)) {
    const [about, sizes, job] = FEATURES[name];
    // This stores the model, and what is prepared of it.
    for (const time of Object.values(INTERFACES)) await time(job(sizes[0]));
    for (const size of sizes) {
      const cells = [about.replace('#', `${size}`), job(size).model];
      for (const time of Object.values(INTERFACES)) cells.push((await time(job(size))) ?? '');
      console.error(cells.join(' | '));
      lines.push(cells);
    }
  }
  console.log(`${cpus()[0].model}.\n\n${markdown(['Seconds for', 'Model', ...Object.keys(INTERFACES)], 2, lines)}`);
} finally {
  await context.close();
  site.close();
  rmSync(scratch, { recursive: true });
}
