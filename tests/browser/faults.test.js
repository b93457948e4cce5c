// Bad input and bad downloads: each names its cause, keeps the prompt, and is followed by a good race.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { TINY } from './rig/paths.js';
import { press, race, set } from './rig/visit.js';
import { GREEDY, assertGoodRace, prepend, useBrowser } from './tiny.js';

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

/** Announces the whole file, sends its first 300 kB, then calls `then`. */
const sendPart = (then) => (response, path) => {
  const bytes = readFileSync(path);
  response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 300_000), () => then(response));
};
const send = (body) => (response) => response.end(body);
const status = (code) => (response) => response.writeHead(code).end();
const otherConfig = JSON.stringify({ ...JSON.parse(readFileSync(join(TINY, 'config.json'), 'utf8')), n_inner: 32 });

for (const [what, file, fault, cause] of [
  ['missing weights', 'model.safetensors', status(404), /model.safetensors failed: the file is missing/],
  ['a gated repository', 'config.json', status(401), /private, gated/],
  ['a server error', 'tokenizer.json', status(500), /tokenizer.json failed: .* HTTP 500/],
  ['no answer', 'config.json', (response) => response.destroy(), /Could not reach/],
  ['a cut connection', 'model.safetensors', sendPart((r) => setTimeout(() => r.destroy(), 100)), /broke off/],
  ['a short file', 'model.safetensors', (r, path) => r.end(readFileSync(path).subarray(0, -9)), /cut short by 9 bytes/],
  ['a web page for weights', 'model.safetensors', send('<!doctype html><p>Sign in'), /it is a web page/],
  ['a broken tokenizer', 'tokenizer.json', send('{"model": 3}'), /tokenizer.json cannot be used/],
  ['another architecture', 'config.json', send('{"model_type": "bert"}'), /“bert” architecture/],
  ["another model's config", 'config.json', send(otherConfig), /has the shape .* but the model's config calls for/],
  ['a worker that does not load', 'cpu-worker_bg.wasm', status(404), /worker did not load/],
]) {
  test(what, async (t) => {
    const { open, site } = await visitor(t);
    site.faults.set(file, fault);
    const page = await open();
    await assertRefused(page, cause);
    site.faults.clear();
    await assertGoodRace(page);
  });
}

test('a busy hub is asked again', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('model.safetensors', (response) => site.faults.clear() ?? status(429)(response));
  await assertGoodRace(await open());
  assert.equal(site.downloads('model.safetensors'), 2);
});

test('a download shows bytes, rate and time left, and Cancel ends it', async (t) => {
  const { open, site } = await visitor(t);
  const closed = new Promise((resolve) => {
    const trickle = (response) => {
      const timer = setInterval(() => response.write(Buffer.alloc(100)), 50);
      response.on('close', () => resolve(clearInterval(timer)));
    };
    site.faults.set('model.safetensors', sendPart(trickle));
  });
  const page = await open();
  await press(page, 'Race');
  await page.getByText(/Downloading model.safetensors: 3\d\d kB of 554 kB · .+B\/s · about \d+ s left/).waitFor();
  await press(page, 'Cancel');
  await closed;
  await page.getByText('Stopped.').waitFor();
  assert.ok(!(await page.evaluate(() => caches.keys())).join().includes('safetensors'));
  site.faults.clear();
  await assertGoodRace(page);
});

test('a browser that will not store the model still races, and says so', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('cpu-worker.js', prepend('Cache.prototype.put = () => Promise.reject(new Error("Quota exceeded."))'));
  const page = await open();
  await assertGoodRace(page);
  assert.match(await page.locator('.note').textContent(), /would not store the model \(Quota exceeded\)/);
});

test('a damaged stored file is named and downloaded again', async (t) => {
  const { open } = await visitor(t);
  await assertGoodRace(await open());
  const page = await open();
  await page.evaluate(async () => {
    const name = (await caches.keys()).find((key) => key.endsWith('safetensors'));
    await (await caches.open(name)).put('https://photofinish.invalid/piece/0', new Response('damaged'));
  });
  await assertRefused(page, /stored model.safetensors was damaged/);
  await assertGoodRace(page);
});

test('files stored in format version 1 open without the hub', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  await page.evaluate(async (base) => {
    for (const url of ['config.json', 'tokenizer.json', 'model.safetensors'].map((name) => base + name)) {
      const bytes = await (await fetch(url)).arrayBuffer();
      const cache = await caches.open(`photofinish/v1/url/${url}`);
      await cache.put('https://photofinish.invalid/piece/0', new Response(bytes.slice(0, 101)));
      await cache.put('https://photofinish.invalid/piece/1', new Response(bytes.slice(101)));
      await cache.put('https://photofinish.invalid/manifest', Response.json({ pieces: [101, bytes.byteLength - 101] }));
    }
  }, `${site.hub}/test/tiny/resolve/main/`);
  for (const name of ['config.json', 'tokenizer.json', 'model.safetensors']) site.faults.set(name, status(500));
  await assertGoodRace(page);
});
