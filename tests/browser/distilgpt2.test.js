// The real DistilGPT2, downloaded by the command and served to the page from a hub on loopback.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { FIXTURES, pull } from './rig/paths.js';
import { startSite } from './rig/site.js';
import { launch, press, race, set, visit } from './rig/visit.js';

const { completions } = JSON.parse(readFileSync(join(FIXTURES, 'distilgpt2.json'), 'utf8'));
const { folder, skip } = pull('distilgpt2');

test('DistilGPT2', { skip }, async (t) => {
  const site = await startSite({ 'distilbert/distilgpt2': folder });
  const browser = await launch();
  t.after(() => browser.close().finally(site.close));
  const context = await browser.newContext();
  const page = await visit(context, site);

  await t.test('one flipped bit is caught, and not kept', async () => {
    await page.getByText('downloads its weights and tokenizer, 354 MB,').waitFor();
    site.faults.set('model.safetensors', (response, path) => {
      const bytes = readFileSync(path);
      bytes[300_000_001] ^= 1;
      response.end(bytes);
    });
    await assert.rejects(race(page), /model.safetensors is damaged: its SHA-256/);
    site.faults.clear();
  });

  await t.test('every example gives readable text with the default settings', async () => {
    for (const example of await page.getByRole('group', { name: 'Example prompts' }).getByRole('button').all()) {
      await example.click();
      const { lanes, lens } = await race(page);
      for (const { text } of lanes) {
        // Up to four newlines are how this model ends a paragraph. More are its loop.
        const words = text.toLowerCase().match(/[a-z]+/g);
        assert.ok(words.length >= 30 && new Set(words).size > words.length / 2 && !/\n{6}/.test(text), text);
      }
      assert.ok(lens.meanKl < 0.003 && lens.top1Agreement > 0.9, JSON.stringify(lens));
      assert.deepEqual([lanes[0].screen.changedSteps, lanes[1].screen], [0, undefined]);
    }
  });

  await t.test('Stop keeps the text so far', async () => {
    await set(page, { 'Max tokens': '1000', Temperature: '0' });
    await press(page, 'Race');
    await page.locator('.lane-1 .writing .written', { hasText: /\w+ \w+/ }).waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    const tokens = Number(await page.locator('.lane-1 .facts dd').nth(2).textContent());
    assert.ok(tokens > 0 && tokens < 1000, `${tokens} tokens`);
  });

  await t.test('f32 gives the reference tokens', async () => {
    await set(page, { 'Max tokens': '32' });
    for (const { prompt, ids } of completions) {
      await page.locator('#prompt').fill(prompt);
      assert.deepEqual((await race(page)).lanes[1].ids, ids);
    }
  });

  await t.test('a second visit loads from the cache, which is named by content', async () => {
    await page.close();
    const before = site.downloads('model.safetensors');
    const again = await visit(context, site, { temperature: '0', 'max-tokens': '32', prompt: completions[0].prompt });
    assert.deepEqual((await race(again)).lanes[1].ids, completions[0].ids);
    assert.equal(site.downloads('model.safetensors'), before);
    const name = 'photofinish/v1/sha256/e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b';
    const keys = await again.evaluate(
      async (name) => (await (await caches.open(name)).keys()).map((request) => request.url),
      name,
    );
    assert.equal(keys.filter((key) => key.includes('/prepared/1/screen/')).length, 1);
  });
});
