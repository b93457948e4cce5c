// A stored model follows the file that its site has: in the page, the widget and the API.

import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { RUN, openHost, script, tag } from './host.js';
import { WEIGHTS, cutAt, status } from './hub.js';
import { FIXTURES, photofinish } from './rig/paths.js';
import { copied, press, race, result, saved } from './rig/visit.js';
import { assertGoodRace, command, completions, impatient, useBrowser } from './tiny.js';

const visitor = useBrowser();
const [{ prompt, ids: OLD }] = completions;
const FILE = 'support.gguf';
const LLAMA = join(FIXTURES, 'tiny-llama');
const NEW = command(`generate --model ${LLAMA} --precision f32 --max-tokens 32 --json --prompt`, prompt).ids;

/** A site with tiny-gpt2 as /models/support.gguf. `publish` puts another model there. */
async function shipping(t, contextOptions = {}) {
  const mounts = {};
  const own = await visitor(t, contextOptions, { mounts, hasTags: true });
  mounts.models = own.own;
  const path = join(own.own, FILE);
  const publish = (model) =>
    assert.equal(photofinish('quantize', '--model', model, '--precision', 'f32', '--out', path).status, 0);
  publish(join(FIXTURES, 'tiny-gpt2'));
  const asked = () => own.site.requests.splice(0).filter(({ url }) => url.endsWith(FILE));
  return { ...own, path, publish, asked, visit: (query) => own.open({ model: `/models/${FILE}`, ...query }) };
}

const raced = async (page) => (await race(page)).lanes[1].ids;
const cacheKinds = (page) => page.evaluate(async () => (await caches.keys()).map((name) => name.split('/')[2]));

/** The tokens that a lane of the API writes. */
const answered = (page, options) =>
  page.evaluate(
    async ({ options, prompt }) => {
      const lane = await (await import('./api.js')).load({ precision: 'f32', ...options });
      return (await lane.generate({ prompt, maxTokens: 32 }).finally(lane.dispose)).ids;
    },
    { options, prompt },
  );

test('the page asks once whether its model has changed, and takes the new one in place of the old', async (t) => {
  const { visit, publish, asked, uncaught } = await shipping(t);
  assert.deepEqual(await raced(await visit()), OLD);
  asked();
  assert.deepEqual(await raced(await visit()), OLD);
  assert.deepEqual(
    asked().map(({ method, condition }) => [method, Boolean(condition)]),
    [['HEAD', true]],
  );

  publish(LLAMA);
  const page = await visit();
  const { lanes, lens } = await race(page);
  // The int8 lane must not come from weights that were prepared of the old file.
  assert.deepEqual([lanes[1].ids, lens.meanKl < 0.01, await cacheKinds(page)], [NEW, true, ['url']]);
  assert.match(await page.locator('.note').textContent(), /the new version has replaced the stored one/);
  asked();
  assert.deepEqual([await raced(await visit()), asked().length, uncaught], [NEW, 1, []]);
});

test('a widget on another origin, which may not read the ETag, follows the file too', async (t) => {
  const { site, context, publish, asked } = await shipping(t);
  const page = await openHost(t, context, script(site) + tag(site, { model: `${site.origin}/models/${FILE}` }));
  const run = async () => {
    await page.reload();
    await press(page, RUN);
    return (await result(page)).lanes[1].ids;
  };
  await run();
  asked();
  assert.deepEqual([await run(), asked().map(({ method }) => method)], [OLD, ['HEAD']]);
  publish(LLAMA);
  assert.deepEqual(await run(), NEW);
});

test('the API goes on with the stored copy until a new one has come whole', async (t) => {
  const { site, visit, path, publish } = await shipping(t);
  const page = await visit();
  const warnings = [];
  page.on('console', (message) => warnings.push(message.text()));
  const answer = () => answered(page, { model: `/models/${FILE}` });
  site.faults.set('cpu-worker.js', impatient);
  await answer();
  publish(LLAMA);
  const whole = readFileSync(path);

  for (const [fault, warning] of [
    [() => site.headFaults.set(FILE, () => {})],
    [() => site.headFaults.set(FILE, status(503))],
    [() => site.headFaults.set(FILE, status(404)), /no longer on its server/],
    [() => site.faults.set(FILE, cutAt(9)), /the stored copy is used.+broke off/],
    [() => writeFileSync(path, whole.subarray(0, -999)), /the stored copy is used.+cannot be used/],
  ]) {
    warnings.length = 0;
    fault();
    assert.deepEqual(await answer(), OLD, `${fault}`);
    if (warning) assert.match(warnings.join('\n'), warning);
    site.headFaults.clear();
    site.faults.delete(FILE);
  }
  writeFileSync(path, whole);
  site.faults.delete('cpu-worker.js');
  site.headFaults.set(FILE, status(405));
  assert.deepEqual([await answer(), await cacheKinds(page)], [NEW, ['url']]);
});

test('a folder takes the files that have changed or come, and keeps the rest', async (t) => {
  const { open, site, own } = await visitor(t, {}, { hasTags: true });
  const page = await open();
  const answer = () => answered(page, { model: 'test/own', hub: site.hub });
  await answer();
  writeFileSync(join(own, 'config.json'), `${readFileSync(join(own, 'config.json'))} `);
  writeFileSync(join(own, 'generation_config.json'), JSON.stringify({ eos_token_id: OLD[0] }));
  assert.deepEqual([await answer(), site.downloads(WEIGHTS)], [OLD.slice(0, 1), 1]);
  cpSync(LLAMA, own, { recursive: true });
  writeFileSync(join(own, 'generation_config.json'), '{}');
  assert.deepEqual([await answer(), site.downloads(WEIGHTS)], [NEW, 2]);
});

test('a lane that is added does not race beside a loaded lane of the old file', async (t) => {
  const { visit, publish } = await shipping(t);
  const page = await visit();
  await assertGoodRace(page);
  publish(LLAMA);
  await press(page, 'Compose lanes');
  await page.getByLabel('Lane 1 precision').selectOption('f16');
  assert.deepEqual(await raced(page), NEW);
});

test('a poster asks its own site for the size of a path, and a hub only about a hub’s model', async (t) => {
  const { site, context, path } = await shipping(t);
  const models = [`/models/${FILE}`, `./../models/${FILE}`, `models/${FILE}`, 'a b/c', 'test/tiny@v2'];
  site.pages.set('/docs/', { html: script(site) + models.map((model) => tag(site, { model })).join('') });
  const page = await context.newPage();
  await page.goto(`${site.origin}/docs/`);
  await page.getByText('The prompt goes nowhere.').nth(4).waitFor();
  const sizes = (await page.locator('.poster .hint').allTextContents()).map((hint) => /[\d.]+ MB/.exec(hint)?.[0]);
  const size = `${(readFileSync(path).length / 1e6).toFixed(1)} MB`;
  assert.deepEqual(sizes, [size, size, undefined, undefined, '0.6 MB']);
  assert.deepEqual(
    site.requests.map(({ url }) => url).filter((url) => url.startsWith('/hub/')),
    [`/hub/test/tiny/resolve/v2/${WEIGHTS}`],
  );
});

test('embed code and a saved race name a path by its URL', async (t) => {
  const { site, visit } = await shipping(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await visit({ hub: '/hub', lanes: `f32;draft=/models/${FILE}:int8 /models/${FILE}:f32` });
  await race(page);
  const url = `${site.origin}/models/${FILE}`;
  const { model, hub, lanes } = Object.fromEntries(JSON.parse(await saved(page, 'Save race')).parameters);
  assert.deepEqual([model, hub, lanes], [url, site.hub, `f32;draft=${url}:int8,${url}:f32`]);
  const code = await copied(page, 'Copy embed code');
  for (const [name, value] of Object.entries({ model, hub, lanes }))
    assert.ok(code.includes(` ${name}="${value}"`), code);
});
