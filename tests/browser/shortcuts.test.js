// Screening the vocabulary, and keys and values in fewer bits, in the page and the API.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { race } from './rig/visit.js';
import { assertAccessible, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();

test('the verdict, the lens and the result say what screening gave and what it changed', async (t) => {
  const { open } = await visitor(t);
  const page = await open({ lanes: 'int8;screen=on int8 f32', temperature: '1' });
  const [screened, whole] = (await race(page)).lanes;
  assert.deepEqual([screened.ids, screened.lens], [whole.ids, whole.lens]);
  assert.deepEqual([screened.strategy, whole.strategy, whole.screen], ['screen=on', null, undefined]);
  const { bytes, unscreenedTokensPerS, steps, changedSteps } = screened.screen;
  assert.ok(bytes > 0 && unscreenedTokensPerS > 0, JSON.stringify(screened.screen));
  assert.deepEqual([steps, changedSteps], [screened.lens.tokens, 0]);
  await page.getByText(/With its vocabulary screened, int8 screen=on ran .* changed 0 of \d+ steps/).waitFor();
  await page.getByText(/screening changes its pick at 0 of \d+ steps/).waitFor();
  await assertAccessible(page);
});

test('the lens measures keys and values in bf16', async (t) => {
  const { open } = await visitor(t);
  const { lanes, lens } = await race(await open({ lanes: 'f32;kv=bf16 f32' }));
  assert.deepEqual(lanes[1].ids, completions[0].ids);
  assert.ok(lens.meanKl > 0 && lens.meanKl < 0.01, `${lens.meanKl}`);
});

test('the API takes both, and names a wrong value', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  const [{ prompt, ids }] = completions;
  const found = await page.evaluate(
    async ({ hub, prompt }) => {
      const { load, compare } = await import('./embed.js');
      const tiny = { model: 'test/tiny', hub };
      const lane = await load({ ...tiny, precision: 'f32', screen: true });
      return {
        ids: (await lane.generate({ prompt, maxTokens: 32 })).ids,
        meanKl: (await compare({ ...tiny, fast: 'f32', kv: 'bf16', text: prompt })).meanKl,
        screen: await load({ ...tiny, screen: 'on' }).catch(String),
        kv: await load({ ...tiny, kv: 'int4' }).catch(String),
      };
    },
    { hub: site.hub, prompt },
  );
  assert.deepEqual(found.ids, ids);
  assert.ok(found.meanKl > 0, `${found.meanKl}`);
  assert.match(found.screen, /^TypeError: screen must be true or false/);
  assert.match(found.kv, /^TypeError: .*kv must be f32, f16, bf16, int16 or int8/);
});
