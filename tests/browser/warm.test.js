// A later visit, which finds its quantized weights already prepared.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { press, race } from './rig/visit.js';
import { assertGoodRace, prepend, useBrowser } from './tiny.js';

const visitor = useBrowser();
const PREPARED = 'https://photofinish.invalid/prepared/';

const answers = async (page) => (await race(page)).lanes.map(({ ids, lens }) => ({ ids, lens }));
const weights = (page) =>
  page.evaluateHandle(async () => caches.open((await caches.keys()).find((name) => name.endsWith('safetensors'))));
const preparedKeys = async (page) => {
  const keys = await (
    await weights(page)
  ).evaluate(async (cache) => (await cache.keys()).map((request) => request.url));
  return keys
    .filter((key) => key.startsWith(PREPARED))
    .map((key) => key.slice(PREPARED.length))
    .sort();
};
const put = async (page, key, text) =>
  (await weights(page)).evaluate((cache, [key, text]) => cache.put(key, new Response(text)), [key, text]);

test('quantized lanes start from their prepared weights alone, and answer the same', async (t) => {
  const { open } = await visitor(t);
  const visit = async () => {
    const page = await open({ preset: 'ladder', temperature: '1' });
    await press(page, 'Compose lanes');
    await page.getByLabel('Lane 4 precision').selectOption('int8');
    return page;
  };
  const first = await visit();
  const known = await answers(first);
  assert.deepEqual(
    await preparedKeys(first),
    ['int4', 'int8', 'mxfp4'].flatMap((name) => [`1/${name}/0`, `1/${name}/manifest`]),
  );
  await put(first, 'https://photofinish.invalid/piece/0', 'The original is not read again.');
  assert.deepEqual(await answers(await visit()), known);
});

test('prepared weights that are damaged, or of another version, are made again', async (t) => {
  const { open, site } = await visitor(t);
  const first = await open();
  const known = await answers(first);
  for (const [piece, manifest] of [
    ['short', null],
    ['wrong', '{"pieces":[5]}'],
    ['wrong', 'not JSON'],
  ]) {
    await put(first, `${PREPARED}0/int8/0`, 'old');
    await put(first, `${PREPARED}1/int8/0`, piece);
    if (manifest) await put(first, `${PREPARED}1/int8/manifest`, manifest);
    assert.deepEqual(await answers(await open()), known);
    assert.deepEqual(await preparedKeys(first), ['1/int8/0', '1/int8/manifest']);
  }
  assert.equal(site.downloads('model.safetensors'), 1);
});

test('with no room for prepared weights, the model itself stays stored', async (t) => {
  const { open, site } = await visitor(t);
  const refuse = `const put = Cache.prototype.put;
    Cache.prototype.put = function (key, response) {
      return key.endsWith('int8/manifest') ? Promise.reject(new Error('Quota exceeded.')) : put.call(this, key, response);
    }`;
  site.faults.set('cpu-worker.js', prepend(refuse));
  await assertGoodRace(await open());
  const page = await open();
  await assertGoodRace(page);
  assert.deepEqual([await preparedKeys(page), site.downloads('model.safetensors')], [[], 1]);
});
