// The race in a browser without WebGPU.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { TINY, photofinish } from './rig/paths.js';
import { INTERVAL, press, race, result, set } from './rig/visit.js';
import { assertGoodRace, assertRotaryModelsRace, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();

test('the CPU takes over, says why, and gives the reference tokens for every prompt', async (t) => {
  const { open, site, uncaught } = await visitor(t);
  const page = await open();
  for (const { prompt, ids } of completions) {
    await page.getByLabel('Prompt', { exact: true }).fill(prompt);
    const report = await race(page);
    assert.deepEqual(report.lanes[1].ids, ids);
    const shown = await page.locator('.written').allTextContents();
    assert.deepEqual(shown, [report.lanes[0].text, report.lanes[1].text]);
  }
  assert.match(await page.locator('.note').textContent(), /no WebGPU adapter, so the lanes run on the CPU/);
  assert.match(await page.locator('.backend dd').first().textContent(), /^CPU/);
  assert.ok(!site.requests.some(({ url }) => url.includes('gpu-worker')), 'burn was downloaded');
  assert.deepEqual(uncaught, []);
});

test('autorun ends in a result event that keeps the contract', async (t) => {
  const page = await (await visitor(t)).open({ autorun: '' });
  const report = await result(page);
  assert.deepEqual(Object.keys(report), ['version', 'prompt', 'lanes', 'lens', 'fairlyTimed', 'quantizedReference']);
  assert.deepEqual([report.version, report.prompt], [1, completions[0].prompt]);
  for (const [index, { ids, text, ttftMs, decodeTokensPerS, weightBytes, lens, ...rest }] of report.lanes.entries()) {
    assert.deepEqual(rest, {
      model: 'test/tiny',
      precision: ['int8', 'f32'][index],
      backend: 'cpu',
      threads: 1,
      tokens: 32,
      stop: 'length',
      strategy: null,
      work: null,
    });
    assert.deepEqual(lens, [report.lens, null][index]);
    assert.ok(ids.length === 32 && text.length > 0 && ttftMs >= 0 && decodeTokensPerS > 0 && weightBytes > 0);
  }
  assert.deepEqual(Object.keys(report.lens), ['tokens', 'meanKl', 'top1Agreement', 'firstDivergence', 'sameWeights']);
  assert.equal(report.lens.tokens, 32);
  assert.ok(report.lens.meanKl > 0 && report.lens.meanKl < 0.001 && report.lens.top1Agreement > 0.9);
  const same = Math.round(32 * report.lens.top1Agreement);
  const sentence = new RegExp(
    `^int8 ran .+ f32${INTERVAL}, with \\d\\.\\d× smaller weights, .+ at ${same} of 32 steps\\.$`,
  );
  assert.match(await page.locator('.verdict').textContent(), sentence);
  assert.match(
    await page.locator('.headline').textContent(),
    /^Rounded to 8 bits \(int8\), the model ran .+ the original, at a negligible cost in quality\.$/,
  );
});

test('sampled lanes write what the command writes, and are marked where they part', async (t) => {
  const page = await (await visitor(t)).open({ temperature: '0.8', 'max-tokens': '120' });
  const partings = [];
  for (const seed of ['1', '2', '3', '4']) {
    await set(page, { Seed: seed, 'Repetition penalty': '1.2' });
    const { lanes, lens } = await race(page);
    const flags = `--precision f32 --temperature 0.8 --repetition-penalty 1.2 --max-tokens 120 --seed ${seed} --json`;
    const native = photofinish('generate', '--model', TINY, '--prompt', completions[0].prompt, ...flags.split(' '));
    assert.deepEqual(lanes[1].ids, JSON.parse(native.stdout).ids);

    const parting = lanes[0].ids.findIndex((id, index) => id !== lanes[1].ids[index]);
    assert.equal(lens.firstDivergence, parting < 0 ? null : parting);
    assert.equal(await page.locator('.answer mark').count(), parting < 0 ? 0 : 2);
    assert.equal(await page.locator('.scores b').first().textContent(), parting < 0 ? 'none' : `no. ${parting + 1}`);
    if (parting >= 0) {
      const [fast, reference] = await page.locator('.written > span:first-child').allTextContents();
      assert.equal(fast, reference);
    }
    partings.push(parting);
  }
  assert.ok(
    partings.some((parting) => parting >= 0),
    'no seed made the lanes part',
  );
});

test('it says what it will download, fetches each file once, and a second visit uses the cache', async (t) => {
  const { open, site } = await visitor(t);
  const first = await open();
  await first.getByText('downloads its weights and tokenizer, 564 kB,').waitFor();
  assert.equal(site.downloads('model.safetensors'), 0);
  await assertGoodRace(first);

  const second = await open();
  await second.getByText('is stored on this device').waitFor();
  await assertGoodRace(second);
  assert.deepEqual(['config.json', 'tokenizer.json', 'model.safetensors'].map(site.downloads), [1, 1, 1]);

  await press(second, 'Remove it');
  await second.getByText('the first race downloads').waitFor();
  assert.deepEqual(await second.evaluate(() => caches.keys()), []);
});

test('a hub on another origin is not contacted until the visitor allows it', async (t) => {
  const { open } = await visitor(t);
  const { site: foreign } = await visitor(t);
  const page = await open({ hub: foreign.hub, autorun: '1' });
  await page.getByText(`would download a model from ${foreign.origin}`).waitFor();
  await press(page, 'Not now');
  await press(page, 'Race');
  assert.deepEqual(foreign.requests, []);
  await press(page, 'Allow download');
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
});

test('a full context ends a lane', async (t) => {
  const page = await (await visitor(t)).open({ prompt: 'é'.repeat(126), 'max-tokens': '1000' });
  for (const lane of (await race(page)).lanes) assert.deepEqual([lane.ids.length, lane.stop], [4, 'context']);
  assert.equal(await page.getByText('4 · context full').count(), 2);

  await page.getByLabel('Prompt', { exact: true }).fill(`${'é'.repeat(127)}a`);
  assert.equal((await race(page)).lanes[0].decodeTokensPerS, null);
});

test('models with each kind of layer give the reference tokens on the CPU', async (t) => {
  await assertRotaryModelsRace((await visitor(t)).open, 'cpu');
});
