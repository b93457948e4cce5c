// Links, embed code, saved races, images, the history, and the replay on a first visit.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { RUN, openHost } from './host.js';
import { FIXTURES } from './rig/paths.js';
import { copied, listen, press, race, result, saved, set } from './rig/visit.js';
import { GREEDY, assertAccessible, assertGoodRace, useBrowser } from './tiny.js';

const visitor = useBrowser();
const CLIPBOARD = { permissions: ['clipboard-read', 'clipboard-write'] };
const PROMPT = 'Secret "&amp;" #1 + 100%\n\n</photo-finish><img src=x> {{ é }}';
const SAVED = readFileSync(join(FIXTURES, 'race-v1.json'), 'utf8');

const reopen = (page, content) =>
  page
    .getByLabel('Open a saved race')
    .setInputFiles({ name: 'race.json', mimeType: 'application/json', buffer: Buffer.from(content) });
const essence = ({ prompt, lanes }) => [
  prompt,
  lanes.map(({ model, precision, ids, lens }) => ({ model, precision, ids, lens })),
];

test('a link and the embed code repeat a race, and no server sees its prompt', async (t) => {
  const { open, site, context } = await visitor(t, CLIPBOARD);
  const page = await open({ lanes: 'int4 f32 int8', reference: '2', temperature: '0.9', hub: '/hub' });
  await set(page, { Prompt: PROMPT, Seed: '5', 'Top-k': '7', 'Repetition penalty': '1.3' });
  const original = essence(await race(page));
  const link = await copied(page, 'Copy link');
  const code = await copied(page, 'Copy embed code');

  const linked = await listen(context, link);
  assert.deepEqual(essence(await race(linked)), original);
  await linked.goto(`${link.split('#')[0]}#prompt=Another`);
  await linked.waitForFunction(() => document.querySelector('#prompt').value === 'Another');
  const host = await openHost(t, context, code);
  await press(host, RUN);
  assert.deepEqual(essence(await result(host)), original);
  assert.equal(code.trim().split('\n').length, 2);
  assert.ok(!JSON.stringify(site.requests).includes('Secret'));
});

test('a race is saved as JSON and as an image, and reopens with its settings', async (t) => {
  const { open } = await visitor(t, { reducedMotion: 'reduce' });
  const page = await open({ prompt: PROMPT, seed: '9', temperature: '1' });
  await press(page, 'Save race');
  await page.getByText('no race to save yet').waitFor();
  await press(page, 'Race');
  await page.locator('.verdict').waitFor();
  await page.getByText('Races kept on this device: 1').waitFor();
  const report = await result(page);
  const file = await saved(page, 'Save race');
  const image = await saved(page, 'Save as image');
  assert.deepEqual([JSON.parse(file).version, JSON.parse(file).report], [1, report]);
  assert.deepEqual([image.toString('latin1', 1, 4), image.readUInt32BE(16)], ['PNG', 2000]);

  const other = await (await visitor(t, { reducedMotion: 'reduce' })).open();
  await reopen(other, file);
  assert.equal(await other.locator('.replay .verdict').textContent(), await page.locator('.verdict').textContent());
  assert.deepEqual(
    await other.locator('.replay .answer').allTextContents(),
    report.lanes.map(({ text }) => PROMPT + text),
  );
  await press(other, RUN);
  await press(other, 'Allow download');
  assert.deepEqual(essence(await result(other)), essence(report));
  assert.equal(await other.locator('.replay').count(), 0);
});

test('a race in format version 1 opens as people save it, and a damaged one is refused', async (t) => {
  const page = await (await visitor(t)).open();
  const original = JSON.parse(SAVED);
  const changed = (fields) => JSON.stringify({ ...original, ...fields });
  for (const [content, cause] of [
    [SAVED.slice(0, 500), /race.json cannot be replayed: it is not JSON, or it is cut short/],
    ['null', /not a saved race/],
    [changed({ version: 2 }), /format version 2. Open it in a newer/],
    [changed({ lanes: [{}, {}] }), /“lanes” field is damaged/],
    [changed({ lanes: original.lanes.slice(1) }), /a lane is missing/],
    [changed({ recordedAt: 'then' }), /“recordedAt” field is damaged/],
    [' '.repeat(20_000_001), /over 20 MB/],
  ]) {
    await reopen(page, content);
    await page.locator('.sharing .error').getByText(cause).waitFor();
  }
  const indented = `\ufeff${JSON.stringify(original, null, 2).replaceAll('\n', '\r\n')}`;
  const ofOwnFiles = changed({ parameters: [['model', 'mine.gguf']] });
  for (const content of [SAVED, ofOwnFiles, indented, Buffer.from(indented, 'utf16le')]) {
    await reopen(page, '');
    await page.locator('.sharing .error').waitFor();
    await reopen(page, content);
    await page.getByText('Opened.').waitFor();
    assert.equal(await page.locator('.replay .verdict').textContent(), original.verdict[0]);
  }
});

test('the history keeps the last 20 races across visits, and a full storage is named', async (t) => {
  const { open } = await visitor(t);
  const first = await open();
  await first.evaluate((json) => {
    for (let day = 10; day < 30; day++) localStorage.setItem(`photofinish/v1/race/2001-01-${day}T00:00:00.000Z`, json);
  }, SAVED);
  await first.locator('#prompt').fill('The newest');
  await race(first);
  const page = await open();
  await page.getByText('Races kept on this device: 20').click();
  await page.getByRole('button', { name: 'Open', exact: true }).first().click();
  assert.equal(await page.locator('#prompt').inputValue(), 'The newest');
  await assertAccessible(page);
  await page.getByRole('button', { name: 'Forget' }).first().click();
  await page.getByText('Races kept on this device: 19').waitFor();

  await page.evaluate(() => (Storage.prototype.setItem = () => JSON.parse('{')));
  await race(page);
  await page.getByText('would not keep the race in the history').waitFor();
});

test('a first visit plays a recording before any WebAssembly has come, and a race takes its place', async (t) => {
  const { site, context } = await visitor(t);
  const held = new Promise((resolve) =>
    site.faults.set('photofinish-page_bg.wasm', (response, path) => resolve(() => response.end(readFileSync(path)))),
  );
  const page = await listen(context, 'about:blank');
  await page.goto(`${site.page}?hub=/hub`, { waitUntil: 'commit' });
  await page.getByText(/A recording. Recorded in .+ on .+ cores/).waitFor();
  await page.waitForFunction(() => document.querySelector('.replay .run').style.width === '100%');
  (await held)();
  await set(page, { Model: 'test/tiny', Prompt: GREEDY.prompt, Temperature: '0', 'Max tokens': '32' });
  await assertAccessible(page);
  await assertGoodRace(page);
  assert.deepEqual([await page.locator('.replay').count(), await page.locator('#board').isVisible()], [0, true]);
});
