// Bad input and bad downloads: each names its cause, keeps the prompt, and is followed by a good race.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { send, status, upTo } from './hub.js';
import { TINY } from './rig/paths.js';
import { race, set } from './rig/visit.js';
import { GREEDY, assertGoodRace, impatient, useBrowser } from './tiny.js';

const visitor = useBrowser();

async function assertRefused(page, cause) {
  const prompt = await page.locator('#prompt').inputValue();
  await assert.rejects(race(page), cause);
  assert.match(await page.getByRole('alert').textContent(), cause);
  assert.equal(await page.locator('#prompt').inputValue(), prompt);
}

for (const [what, prompt, cause] of [
  ['an empty prompt', '', /prompt is empty/],
  ['a prompt past the context', 'é'.repeat(200), /400 tokens, and this model's context holds 256/],
  ['a huge prompt', 'word '.repeat(20_000), /100000 bytes cannot fit/],
]) {
  test(what, async (t) => {
    const page = await (await visitor(t)).open();
    await page.locator('#prompt').fill(prompt);
    await assertRefused(page, cause);
    await page.locator('#prompt').fill(GREEDY.prompt);
    await assertGoodRace(page);
  });
}

for (const [query, cause, mend] of [
  [{ model: 'gpt9' }, /no model called “gpt9”/, { Model: 'test/tiny' }],
  [{ model: 'test/absent' }, /config.json failed: the file is missing from the hub, HTTP 404/, { Model: 'test/tiny' }],
  [{ model: 'distilgpt2' }, /download of config.json is damaged/, { Model: 'test/tiny' }],
  [{ hub: 'javascript:alert(1)' }, /hub must be an http or https address/, { Hub: '/hub/' }],
  [{ 'max-tokens': 'many' }, /Max tokens must be a whole number/, { 'Max tokens': '32' }],
]) {
  test(`a link with ${JSON.stringify(query)}`, async (t) => {
    const page = await (await visitor(t)).open(query);
    await assertRefused(page, cause);
    await set(page, mend);
    await assertGoodRace(page);
  });
}

const otherConfig = JSON.stringify({ ...JSON.parse(readFileSync(join(TINY, 'config.json'), 'utf8')), n_inner: 32 });

for (const [what, file, fault, cause] of [
  ['missing weights', 'model.safetensors', status(404), /model.safetensors failed: the file is missing/],
  ['a gated repository', 'config.json', status(401), /private, gated/],
  ['a server error', 'tokenizer.json', status(500), /tokenizer.json failed: .* HTTP 500/],
  ['no answer', 'config.json', (response) => response.destroy(), /Could not reach/],
  [
    'a connection that is always cut',
    'model.safetensors',
    upTo(9, (r) => setTimeout(() => r.destroy(), 100)),
    /broke off/,
  ],
  [
    'a short file',
    'model.safetensors',
    (r, path) => r.end(readFileSync(path).subarray(0, -9)),
    /it has \d+ bytes instead of/,
  ],
  ['a broken tokenizer', 'tokenizer.json', send('{"model": 3}'), /tokenizer.json cannot be used/],
  ['another architecture', 'config.json', send('{"model_type": "t5"}'), /“t5” architecture/],
  ["another model's config", 'config.json', send(otherConfig), /has the shape .* but the model's config calls for/],
  ['a worker that does not load', 'cpu-worker_bg.wasm', status(404), /worker did not load/],
]) {
  test(what, async (t) => {
    const { open, site } = await visitor(t);
    site.faults.set('cpu-worker.js', impatient).set(file, fault);
    const page = await open();
    await assertRefused(page, cause);
    site.faults.clear();
    await assertGoodRace(page);
  });
}
