// Mixtures of experts and masked models: in a race, in the API, and in their labs.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';

import { openHost, script } from './host.js';
import { cells, openLab, runLab } from './rig/lab.js';
import { FIXTURES } from './rig/paths.js';
import { press, race } from './rig/visit.js';
import { GREEDY, assertAccessible, command, slowly, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });
const [SPARSE, MASKED] = ['tiny-granitemoe', 'tiny-roberta'].map((name) => join(FIXTURES, name));
const LANES = {
  experts: 'test/experts:int4;experts=2 test/experts:f32 test/llama:int8',
  diffusion: 'test/masked:f32;passes=8 test/tiny:int8 test/llama:f32',
};

test('fewer experts have a KL in a race, and a masked lane races without the lens', async (t) => {
  const { open, site, uncaught } = await visitor(t);
  const sparse = await race(await open({ model: 'test/experts', lanes: 'f32;experts=1 f32', backend: 'cpu' }));
  const flags = '--precision f32 --max-tokens 32 --json --prompt';
  assert.deepEqual(sparse.lanes[0].ids, command(`generate --model ${SPARSE} --experts 1 ${flags}`, GREEDY.prompt).ids);
  assert.ok(sparse.lens.meanKl > 1e-3);
  assert.ok(sparse.lanes[1].activeBytes > 0 && sparse.lanes[1].activeBytes < sparse.lanes[1].weightBytes);

  const page = await open({ lanes: 'test/masked:f32;passes=5 f32', backend: 'cpu' });
  await page.getByText('Score a text of your own').click();
  await page.getByLabel('Text to score').fill('The keeper opened the door.');
  await press(page, 'Score it');
  await page.getByText('A masked model predicts no next token').waitFor();
  assert.ok(!site.requests.some(({ method, url }) => method === 'GET' && /masked.*safetensors/.test(url)));
  const known = command(`generate --model ${MASKED} --passes 5 ${flags}`, GREEDY.prompt).ids;
  for (const lanes of ['test/masked:f32;passes=5 f32', 'f32 test/masked:f32;passes=5']) {
    const report = await race(await open({ lanes, backend: 'cpu' }));
    assert.deepEqual([report.lanes.find(({ work }) => work).ids, report.lens.meanKl], [known, null]);
  }
  assert.deepEqual(uncaught, []);
});

test('through the API, both backends fill a gap as the command does, and a misfit downloads no weights', async (t) => {
  const { site, context } = await visitor(t);
  const page = await openHost(t, context, '');
  const prompt = 'The keeper <mask> the door.';
  const write = (options) =>
    page.evaluate(
      async ({ script, prompt, ...options }) => {
        const lane = await (await import(script)).load({ precision: 'f32', backend: 'cpu', ...options });
        return lane
          .generate({ prompt, maxTokens: 70, temperature: 1 })
          .then(({ ids }) => [lane.backend, ids])
          .finally(lane.dispose);
      },
      { script: `${site.page}api.js`, hub: site.hub, prompt, ...options },
    );
  await assert.rejects(write({ model: 'test/masked' }), /masked language model, which cannot write from left to right/);
  await assert.rejects(write({ model: 'test/tiny', strategy: 'experts=2' }), /needs a mixture of experts/);
  assert.equal(site.downloads('model.safetensors'), 0);
  const flags = '--precision f32 --passes 4 --max-tokens 70 --temperature 1 --json --prompt';
  const known = command(`generate --model ${MASKED} ${flags}`, prompt).ids;
  for (const backend of ['cpu', 'gpu'])
    assert.deepEqual(await write({ model: 'test/masked', strategy: 'passes=4', backend }), [backend, known]);
});

test('the experts’ lab maps each token, prices each count, and gives the memory wall its share', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openLab(context, site, { lab: 'experts', lanes: LANES.experts, backend: 'cpu' });
  const verdict = await runLab(page);
  assert.match(
    verdict,
    /^A token of test\/experts int4 wakes 2 of a layer’s 6 experts, and reads \d+ kB of the \d+ kB/,
  );
  assert.match(verdict, /A batch of 16 woke [\d.]+% of the experts\. Beside f32, [1-9][\d.]*% of its router’s choices/);
  // Two layers, and two experts in each.
  assert.equal((await page.locator('.experts path').first().getAttribute('d')).match(/M/g).length, 4);
  assert.equal(await page.locator('.experts figure').count(), 24);
  assert.match((await cells(page, /^1 expert$/))[1], /^\d\.\d+/);
  assert.deepEqual((await cells(page, '2 experts, the reference')).slice(1), ['–', '–']);
  assert.equal((await cells(page, /^1 at once/))[0], '33.3%');
  assert.ok(parseFloat((await cells(page, '16 at once'))[0]) > 66);
  await assertAccessible(page);
  await page.getByLabel('Experts, at most').fill('3');
  await assert.rejects(runLab(page), /from 1 to 2, not 3/);
  await page.getByRole('link', { name: 'The memory wall' }).click();
  await page.getByText(/% of 70B, the share that test\/experts int4 read/).waitFor();
  assert.deepEqual(uncaught, []);
});

test('the diffusion lab halves the passes, judges each way, and fills a gap', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const query = { lab: 'diffusion', lanes: LANES.diffusion, backend: 'cpu', prompt: 'The keeper <mask> the door.' };
  const page = await openLab(context, site, query);
  await page.getByText('not for diffusion').waitFor();
  assert.match(
    await runLab(page),
    /^Under test\/llama f32, test\/tiny int8 wrote with a perplexity of .+ In 8 passes, test\/masked f32 wrote/,
  );
  assert.deepEqual(await page.getByRole('rowheader').allTextContents(), [
    '8 passes',
    '4 passes',
    '2 passes',
    '1 pass',
    'test/tiny int8',
  ]);
  assert.deepEqual(await page.locator('.answer .given').allTextContents(), ['The keeper', ' the door.']);
  assert.deepEqual([await page.locator('.answer span').count(), await page.locator('.masked').count()], [26, 0]);
  await assertAccessible(page);
  await page.getByLabel('Passes', { exact: true }).fill('6');
  await page.getByLabel('Order').selectOption('By confidence');
  await page.getByLabel('Block, tokens').fill('8');
  await page.getByText('Changed since').waitFor();
  await runLab(page);
  assert.deepEqual(await page.getByRole('rowheader').allTextContents(), ['6 passes', '3 passes', 'test/tiny int8']);
  await page.getByRole('button', { name: 'Chat', exact: true }).click();
  await assert.rejects(runLab(page), /cannot hold a chat/);
  assert.deepEqual(uncaught, []);
});

test('in a narrow widget, both labs state their download first, and Stop keeps what they have', async (t) => {
  const { site, context, uncaught } = await visitor(t, { viewport: { width: 336, height: 800 } });
  site.faults.set('worker.js', slowly('generated', 'timed'));
  for (const [lab, action, megabytes] of [
    ['experts', 'Wake the experts', 3385],
    ['diffusion', 'Fill in the masks', 1321],
  ]) {
    const page = await openHost(
      t,
      context,
      `${script(site)}<photo-finish hub="${site.hub}" lab="${lab}" backend="cpu"></photo-finish>`,
    );
    await page.getByText(`The first run downloads ${megabytes} MB`).waitFor();
    await page.locator('photo-finish').evaluate((widget, lanes) => widget.setAttribute('lanes', lanes), LANES[lab]);
    await page.getByText(`${megabytes} MB`).waitFor({ state: 'detached' });
    await press(page, action);
    await page
      .getByText(/^So far/)
      .first()
      .waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    assert.ok(await page.getByRole('table').first().isVisible());
    await assertAccessible(page, 'photo-finish');
    await page.close();
  }
  assert.deepEqual(uncaught, []);
});
