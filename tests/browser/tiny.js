// What the tests of tiny-gpt2 share: a fresh visitor for each test, and PyTorch's answers.

import assert from 'node:assert/strict';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before } from 'node:test';

import axe from 'axe-core';

import { FIXTURES, TINY, photofinish } from './rig/paths.js';
import { prepend, startSite } from './rig/site.js';
import { launch, race, visit } from './rig/visit.js';

export { prepend };
export const { completions } = JSON.parse(readFileSync(join(FIXTURES, 'tiny-gpt2.json'), 'utf8'));
export const GREEDY = { model: 'test/tiny', temperature: '0', 'max-tokens': '32', prompt: completions[0].prompt };

/** Runs the command, and returns its JSON. `flags` are split at spaces, and `TINY` stands for the model's folder. */
export function command(flags, last) {
  const { status, stdout, stderr } = photofinish(
    ...flags.split(' ').map((word) => (word === 'TINY' ? TINY : word)),
    last,
  );
  assert.equal(status, 0, stderr);
  return stdout && JSON.parse(stdout);
}

/**
 * Starts a browser for this file. The function that it returns gives a test a site, an empty profile, and
 * `own`: a copy of tiny-gpt2 that the test may change, which the hub serves as test/own.
 */
export function useBrowser(options) {
  let browser;
  before(async () => (browser = await launch(options)));
  after(() => browser.close());
  return async (t, contextOptions = {}, siteOptions = {}) => {
    const own = mkdtempSync(join(tmpdir(), 'photofinish-'));
    cpSync(TINY, own, { recursive: true });
    const llama = join(FIXTURES, 'tiny-llama');
    const site = await startSite(
      {
        'test/tiny': TINY,
        'test/origin': TINY,
        'test/own': own,
        'test/llama': llama,
        'test/gemma': join(FIXTURES, 'tiny-gemma3_text'),
        'test/experts': join(FIXTURES, 'tiny-granitemoe'),
        'test/masked': join(FIXTURES, 'tiny-roberta'),
        'test/bert': join(FIXTURES, 'tiny-bert'),
        'test/lfm2': join(FIXTURES, 'tiny-lfm2'),
        'test/lfm3': join(FIXTURES, 'tiny-lfm3'),
        'test/recurrent': join(FIXTURES, 'tiny-qwen3_5'),
        'test/odd': join(FIXTURES, 'tiny-odd-widths'),
        'distilbert/distilgpt2': TINY,
      },
      siteOptions,
    );
    const context = await browser.newContext(contextOptions);
    const uncaught = [];
    context.on('weberror', (error) => uncaught.push(error.error().message));
    t.after(async () => {
      await context.close();
      site.close();
      rmSync(own, { recursive: true });
    });
    return { site, context, own, uncaught, open: (query = {}) => visit(context, site, { ...GREEDY, ...query }) };
  };
}

/** Races the first reference prompt, and checks the f32 lane's tokens. */
export async function assertGoodRace(page, backend = 'cpu') {
  const report = await race(page);
  assert.deepEqual(report.lanes[1].ids, completions[0].ids);
  assert.deepEqual(
    report.lanes.map((lane) => lane.backend),
    [backend, backend],
  );
  return report;
}

/** Races the longest reference prompt of a tiny model with each kind of step, and checks the f32 lane's tokens. */
export async function assertRotaryModelsRace(open, backend) {
  for (const [model, answers] of [
    ['test/llama', 'tiny-llama.json'],
    ['test/gemma', 'tiny-gemma3_text.json'],
    ['test/experts', 'tiny-granitemoe.json'],
    ['test/lfm2', 'tiny-lfm2.json'],
    ['test/lfm3', 'tiny-lfm3.json'],
    ['test/recurrent', 'tiny-qwen3_5.json'],
    ['test/odd', 'tiny-odd-widths.json'],
  ]) {
    const { prompt, ids } = JSON.parse(readFileSync(join(FIXTURES, answers), 'utf8')).completions.at(-1);
    const page = await open({ model, prompt, backend });
    const { lanes } = await race(page);
    assert.deepEqual([lanes[1].backend, lanes[1].ids], [backend, ids]);
    await page.close();
  }
}

/** Makes the page see the adapter as hardware or as software, whichever this machine has. */
export function claimSoftware(context, isSoftware) {
  return context.addInitScript((value) => {
    // A blank page has no WebGPU.
    if (navigator.gpu) Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { value });
  }, isSoftware);
}

/** Runs `code` in a worker when a request of this kind comes, which it has as `data`. */
export const upon = (kind, code) =>
  `self.addEventListener('message', ({ data }) => { if (data === '${kind}' || '${kind}' in Object(data)) { ${code} } });`;

/** Makes a GPU worker compile its shaders with one change. */
export const editShaders = (from, to) => `{
  const create = GPUDevice.prototype.createShaderModule;
  GPUDevice.prototype.createShaderModule = function ({ code, ...rest }) {
    return create.call(this, { ...rest, code: code.replace(${JSON.stringify(from)}, ${JSON.stringify(to)}) });
  } }`;

/** Serves a worker whose replies of these kinds come late, so that there is time to stop. */
export const slowly = (...kinds) =>
  prepend(`const post = postMessage, now = () => performance.now();
    self.postMessage = (reply, ...rest) => {
      for (const end = now() + (${JSON.stringify(kinds)}.some((kind) => (reply.news ?? reply)[kind]) ? 150 : 0); now() < end; );
      post(reply, ...rest);
    }`);

/** Serves a worker whose waits for the hub are a tenth as long. */
export const impatient = prepend('const wait = setTimeout; self.setTimeout = (then, ms) => wait(then, ms / 10)');

/** No axe violation within `scope`, and no sideways scroll. */
export async function assertAccessible(page, scope = 'html') {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate((selector) => window.axe.run(selector), scope);
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
  );
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0);
}
