// Storage that is full, denied, evicted, shared or damaged, and the panel that lists it.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { until } from './host.js';
import { WEIGHTS, inTurn, pad, starts, status, upTo } from './hub.js';
import { catalogEntry } from './rig/paths.js';
import { sendFile } from './rig/site.js';
import { press } from './rig/visit.js';
import { assertAccessible, assertGoodRace, prepend, useBrowser } from './tiny.js';

const visitor = useBrowser({ args: ['--js-flags=--expose-gc'] });
const KEYS = 'https://photofinish.invalid';

const note = (page) => page.locator('.note').textContent();
const evict = (page) =>
  page.evaluate(async () => Promise.all((await caches.keys()).map((name) => caches.delete(name))));

test('with too small a quota, the race runs uncached and says so', async (t) => {
  const { open, site, context, own } = await visitor(t);
  pad(own);
  const page = await open({ model: 'test/own' });
  await (
    await context.newCDPSession(page)
  ).send('Storage.overrideQuotaForOrigin', { origin: site.origin, quotaSize: 6e6 });
  await assertGoodRace(page);
  assert.match(await note(page), /would not store the model \(.*Quota exceeded/i);
});

test('with all storage denied, the race runs uncached and says so', async (t) => {
  const { open, site, context, uncaught } = await visitor(t);
  const deny = `for (const name of ['caches', 'localStorage']) Object.defineProperty(self, name, { get() { throw new DOMException('Denied.', 'SecurityError'); } });
    if (navigator.locks) navigator.locks.request = () => Promise.reject(new Error('Denied.'))`;
  await context.addInitScript(deny);
  site.faults.set('cpu-worker.js', prepend(deny));
  const page = await open();
  await assertGoodRace(page);
  assert.match(await note(page), /would not store the model \(Denied\)/);
  await page.getByText('Models stored on this device').click();
  await page.getByText('allows the page no storage').waitFor();
  assert.deepEqual(uncaught, []);
});

test('an eviction during a download, or between visits, costs only another download', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open({ lanes: 'f32 f32' });
  site.faults.set(
    WEIGHTS,
    inTurn((response, path) => evict(page).then(() => sendFile(response, path))),
  );
  await assertGoodRace(page);
  assert.match(await note(page), /evicted while it downloaded/);
  const later = await open();
  await later.getByText('the first race downloads').waitFor();
  await assertGoodRace(later);
  assert.equal(site.downloads(WEIGHTS), 2);
});

test('two tabs that want one model download it once, and it stays whole', async (t) => {
  const { open, site, own } = await visitor(t);
  pad(own);
  const visit = () => open({ model: 'test/own' });
  await Promise.all([await visit(), await visit()].map((page) => assertGoodRace(page)));
  await assertGoodRace(await visit());
  assert.equal(site.downloads(WEIGHTS), 1);
});

for (const [what, file, key, damage] of [
  ['a flipped bit in the weights', WEIGHTS, 'piece/0', 'flip'],
  ['a flipped bit in the tokenizer', 'tokenizer.json', 'piece/0', 'flip'],
  ['a piece that is cut short', WEIGHTS, 'piece/0', 'cut'],
  ['a piece that has grown', WEIGHTS, 'piece/0', 'grow'],
  ['a missing piece', WEIGHTS, 'piece/0', 'delete'],
  ['a manifest that is cut short', WEIGHTS, 'manifest', 'cut'],
]) {
  test(`${what} repairs itself`, async (t) => {
    const { open, site } = await visitor(t);
    await assertGoodRace(await open());
    const page = await open();
    await page.evaluate(
      async ([file, key, damage]) => {
        const cache = await caches.open((await caches.keys()).find((name) => name.endsWith(file)));
        const bytes = new Uint8Array(await (await cache.match(key)).arrayBuffer());
        if (damage === 'flip') bytes[bytes.length - 4] ^= 1;
        const parts = { flip: [bytes], cut: [bytes.slice(0, 9)], grow: [bytes, new Uint8Array(3e6)] }[damage];
        await (parts ? cache.put(key, new Response(new Blob(parts))) : cache.delete(key));
      },
      [file, `${KEYS}/${key}`, damage],
    );
    await assertGoodRace(page);
    if (damage === 'flip')
      assert.match(await note(page), /was damaged \(a part of it has changed\), so it is downloaded again/);
    const downloads = site.downloads(file);
    await assertGoodRace(await open());
    assert.deepEqual([downloads > 1, site.downloads(file)], [true, downloads]);
  });
}

for (const [name, prelude] of [
  [
    'a browser whose responses are no byte streams reads what is stored',
    `const getReader = ReadableStream.prototype.getReader;
    ReadableStream.prototype.getReader = function (options) {
      if (options?.mode) throw new TypeError('Not a byte stream.');
      return getReader.call(this);
    }`,
  ],
  [
    'a garbage collection in the middle of a read does not stall the load',
    `const read = ReadableStreamBYOBReader.prototype.read;
    ReadableStreamBYOBReader.prototype.read = function (view) {
      gc({ type: 'major', execution: 'async' });
      return read.call(this, view);
    }`,
  ],
]) {
  test(name, async (t) => {
    const { open, site, own } = await visitor(t);
    pad(own);
    site.faults.set('cpu-worker.js', prepend(prelude));
    await assertGoodRace(await open({ model: 'test/own' }));
    await assertGoodRace(await open({ model: 'test/own' }));
    assert.equal(site.downloads(WEIGHTS), 1);
  });
}

test('the panel lists each model with its size, and deletes it', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'test/llama:f32 f32' });
  await page.getByText('Models stored on this device').click();
  await page.getByText('None.').waitFor();
  await assertGoodRace(page);
  await page.getByText('All of them').waitFor();
  assert.equal(await page.locator('li', { hasText: 'test/tiny' }).last().locator('small').textContent(), '0.6 MB');
  await assertAccessible(page);
  await press(page, 'Remove test/llama');
  await page.getByText('the first race downloads').waitFor();
  await press(page, 'Remove it');
  await page.getByText('None.').waitFor();
  assert.deepEqual(await page.evaluate(() => caches.keys()), []);
});

test('a piece that does not read back does not count as stored', async (t) => {
  const { open, site } = await visitor(t);
  const hollow = `const { put } = Cache.prototype;
    Cache.prototype.put = async function (key, response) {
      const { size } = await response.clone().blob();
      return put.call(this, key, size > 100_000 ? new Response(new Uint8Array(size)) : response);
    }`;
  site.faults.set('cpu-worker.js', prepend(hollow));
  const page = await open();
  await assertGoodRace(page);
  assert.match(await note(page), /would not store the model \(what it stored did not read back\)/);
  await page.getByText('the first race downloads').waitFor();
});

test('Remove frees the space while the lanes are still loaded', async (t) => {
  const { open, site, context, own } = await visitor(t);
  pad(own);
  const page = await open({ model: 'test/own' });
  const session = await context.newCDPSession(page);
  await session.send('Storage.overrideQuotaForOrigin', { origin: site.origin, quotaSize: 14e6 });
  await assertGoodRace(page);
  await press(page, 'Remove it');
  await page.getByText('the first race downloads').waitFor();
  const next = await open({ model: 'test/own' });
  await assertGoodRace(next);
  await next.getByText('is stored on this device').waitFor();
});

test('the API lists and removes models, and leaves a file that another one needs', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  await assertGoodRace(page);
  const [student, teacher] = ['distilgpt2', 'gpt2'].map(catalogEntry);
  const files = [student, teacher].flatMap(({ config, weights }) => [config.sha256, weights.sha256]);
  const found = await page.evaluate(
    async ([hashes, keys, hub]) => {
      for (const hash of hashes) {
        const cache = await caches.open(`photofinish/v1/sha256/${hash}`);
        await cache.put(`${keys}/manifest`, Response.json({ pieces: [1] }));
      }
      const { removeModel, storedModels } = await import('./api.js');
      const listed = async () =>
        (await storedModels()).map(({ model, bytes, complete }) => [model, bytes > 9 || bytes, complete]);
      return [
        await listed(),
        [await removeModel('DistilGPT2'), await removeModel('test/tiny', { hub }), await removeModel('distilgpt2')],
        await listed(),
        await removeModel('no such model').catch((error) => error.message.slice(0, 24)),
      ];
    },
    [[...files, student.tokenizer.sha256], KEYS, site.hub],
  );
  const tiny = [`${site.hub}/test/tiny/resolve/main/`, true, true];
  assert.deepEqual(found, [
    [['distilgpt2', 3, true], ['gpt2', 3, true], tiny],
    [true, true, false],
    [['gpt2', 3, true]],
    'There is no model called',
  ]);
});

test('removing a model stops its download, in this tab and in another', async (t) => {
  const { open, site, own } = await visitor(t);
  pad(own);
  for (const isElsewhere of [false, true]) {
    let isClosed = false;
    site.faults.set(
      WEIGHTS,
      upTo(5e6, (response) => response.on('close', () => (isClosed = true))),
    );
    const racing = await open({ model: 'test/own', autorun: '' });
    await until(() => site.downloads(WEIGHTS) === (isElsewhere ? 2 : 1));
    await until(() => racing.evaluate(async (keys) => Boolean(await caches.match(`${keys}/unfinished`)), KEYS));
    const page = isElsewhere ? await open() : racing;
    await page.getByText('Models stored on this device').click();
    await press(page, 'Remove test/own');
    await racing
      .getByText(isElsewhere ? 'was removed from this device' : 'Stopped')
      .first()
      .waitFor();
    await until(async () => isClosed && (await page.evaluate(() => caches.keys())).length === 0);
  }
  assert.equal(site.downloads(WEIGHTS), 2);
});

test('files stored in format version 1 open without the hub, and an unfinished one is resumed', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  await page.evaluate(
    async ([base, keys]) => {
      const store = async (name, pieces, key, manifest) => {
        const bytes = await (await fetch(base + name)).arrayBuffer();
        const cache = await caches.open(`photofinish/v1/url/${base}${name}`);
        const parts = pieces.map((ends) => bytes.slice(...ends));
        for (const [index, part] of parts.entries()) await cache.put(`${keys}/piece/${index}`, new Response(part));
        await cache.put(`${keys}/${key}`, Response.json({ pieces: parts.map((part) => part.byteLength), ...manifest }));
      };
      await store('config.json', [[0, 4], [4]], 'manifest', { sums: [0x026e_00c6], model: 'test/tiny', mark: null });
      await store('tokenizer.json', [[0, 101], [101]], 'manifest', {});
      await store('model.safetensors', [[0, 200_000]], 'unfinished', {
        sums: [0x9502_96b2],
        model: 'test/tiny',
        mark: { part: 0, start: 0, tag: null },
      });
    },
    [`${site.hub}/test/tiny/resolve/main/`, KEYS],
  );
  for (const name of ['config.json', 'tokenizer.json']) site.faults.set(name, status(404));
  await assertGoodRace(page);
  assert.equal(starts(site).at(-1), 200_000 - 65_536);
});
