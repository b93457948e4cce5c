// Each lab by its link and in someone's docs, on tiny-gpt2.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { LABS } from '../../www/generated/labs.js';
import { startEndpoint } from './endpoint.js';
import { openHost, script, until } from './host.js';
import { cells, openLab, runLab } from './rig/lab.js';
import { press, race, set } from './rig/visit.js';
import { assertAccessible, command, slowly, useBrowser } from './tiny.js';

const visitor = useBrowser();
const TINY = { model: 'test/tiny' };

/** Four prompts, of which f32 gets the first three right, since they expect what it writes. */
function testSet() {
  const prompts = ['The quick', 'Once upon', 'A', 'It was'];
  const expected = (prompt, index) =>
    index < 3
      ? command('generate --model TINY --precision f32 --max-tokens 8 --json --prompt', prompt).text
      : 'nothing of the kind';
  return prompts.map((prompt, index) => JSON.stringify({ prompt, expected: expected(prompt, index) })).join('\n');
}

async function finished(t, query, contextOptions) {
  const { site, context, uncaught } = await visitor(t, contextOptions);
  const page = await openLab(context, site, { ...TINY, ...query });
  const verdict = await runLab(page);
  await assertAccessible(page);
  t.after(() => assert.deepEqual(uncaught, []));
  return { page, verdict };
}

test('speculation shows kept and rejected tokens, and the same answers, with each kind of draft', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'speculation' });
  assert.match(
    verdict,
    /^With the draft, f32 decoded .+ plain f32 \(95%: .+\), kept [\d.]+% of \d+ drafted tokens, and wrote the very same tokens on 10 of 10 prompts\.$/,
  );
  await press(page, 'int4 draft');
  assert.match(await runLab(page), /10 of 10 prompts/);
  assert.ok(await page.locator('.answer .accepted').count());
  await page.getByLabel('Draft model').fill('test/llama');
  await set(page, { 'Max tokens': '0' });
  await assert.rejects(runLab(page), /not “0”. Change it under Settings/);
  await set(page, { 'Max tokens': '' });
  assert.match(await runLab(page), /10 of 10 prompts/);
  for (const kind of ['rejected', 'own']) assert.ok(await page.locator(`.answer .${kind}`).count(), kind);
});

test('batching serves the queue at each width, continuous and static', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'batching' });
  assert.match(verdict, /^(Batching gains nothing here: a|A)t its best, in a \w+ batch of \d+, f32 served the queue/);
  const modes = [2, 4, 8, 16].flatMap((width) => [`${width}, static`, `${width}, continuous`]);
  assert.deepEqual(await page.getByRole('rowheader').allTextContents(), ['One at a time', ...modes]);
  assert.equal(await page.locator('.timeline rect').count(), 32);
  // On a fast device the cost reads “< 0.01”.
  const [, total, , cost] = (await cells(page, '8, continuous')).map((text) => Number(text.replace(/[<$,]/g, '')));
  assert.ok(Math.abs(cost - 1e6 / 3600 / total) < 0.01 + cost / 100, `$${cost} at ${total} tokens/s`);
  const totalOf = async (mode) => Number((await cells(page, mode))[1].replace(',', ''));
  const [, manner, width] = /in a (\w+) batch of (\d+)/.exec(verdict);
  assert.equal(
    await totalOf(new RegExp(`^${width}, ${manner}`)),
    Math.max(...(await Promise.all(modes.map((mode) => totalOf(new RegExp(`^${mode}`)))))),
  );

  await press(page, 'int8');
  await page.getByLabel('Widest batch').fill('3');
  await page.getByText('Changed since: the model or lanes.').waitFor();
  assert.equal(await page.locator('.verdict').textContent(), verdict);
  assert.match(await runLab(page), /batch of [23], int8 served/);
  assert.equal(await page.locator('.stale').textContent(), '');
});

test('best of N grades each picker beside the slow answer', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'best-of', set: testSet(), lanes: 'f32;best-of=4;judge=f32' });
  assert.match(
    verdict,
    /^On 4 prompts, best of 4 by .+ got \d right: .+ one slow answer, in .+ A checker got (3|no more)\.$/,
  );
  assert.deepEqual((await cells(page, 'One slow answer')).slice(0, 2), ['3 of 4', '30.1% to 95.4%']);
  assert.equal(await page.locator('.scene dt:text("Samples") + dd bdi').count(), 4);
});

test('refining shows its drafts and workspaces, and counts its tokens', async (t) => {
  const { page, verdict } = await finished(t, {
    lab: 'refine',
    set: testSet(),
    lanes: 'f32;refine=2;drafts=3;workspace=5',
  });
  assert.match(verdict, /^On 4 prompts, refining got .+ a single pass, for .+ the tokens\..* Its answer began after/);
  assert.deepEqual(await page.locator('.scene dt').allTextContents(), [
    'Prompt',
    'Expected',
    'Drafts',
    'Workspace',
    'Drafts',
    'Workspace',
    'Answer',
  ]);
  const single = await cells(page, 'A single pass');
  const refined = await cells(page, '2 rounds of 3 drafts');
  assert.deepEqual([single[0], single.slice(-2), refined.slice(-2)], ['3 of 4', ['8.00', '8.00'], ['66.0', '34.0']]);
});

test('routing reports on the held-out half, also with a remote strong lane', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'routing', set: testSet() });
  assert.match(verdict, /(each|every) token\b.+ of 2 held-out prompts right/);
  assert.deepEqual(
    (await page.getByRole('rowheader').allTextContents()).map((name) => name.split(',')[0]),
    ['Always fast', 'Always strong', 'Per request', 'Per token', 'Plan and execute'],
  );
  assert.match(await page.locator('.legend').textContent(), /At random/);

  const endpoint = await startEndpoint(t);
  await page.getByLabel('Threshold').fill('0,37');
  assert.match(await runLab(page), /^Handing over each token below a confidence of 0.37 got \d of 4 prompts right/);
  await page.getByLabel('Hand over').selectOption('A whole request');
  assert.match(await runLab(page), /^Handing over each request below a confidence of 0.37/);

  await page.getByLabel('Threshold').fill('');
  await page.getByLabel('Strong lane', { exact: true }).selectOption('An endpoint');
  await page.getByLabel('Endpoint', { exact: true }).fill(endpoint.url);
  await set(page, { 'Max tokens': '16' });
  await page.getByRole('textbox', { name: 'Test set' }).fill('prompt,expected\na,two\nb,two');
  const [remote] = await Promise.all([runLab(page), press(page, 'Send it')]);
  assert.match(remote, /got 1 of 1 held-out prompt right: 1 more than the fast lane, and as many as the strong/);
  assert.equal(endpoint.asked.length, 4);
});

test('in a narrow column of another site, a lab loads nothing heavy until asked, and Stop keeps its results', async (t) => {
  const { site, context, uncaught } = await visitor(t, { viewport: { width: 336, height: 800 }, colorScheme: 'dark' });
  site.faults.set('worker.js', slowly('generated', 'served', 'timed'));
  const page = await openHost(
    t,
    context,
    `${script(site)}<photo-finish model="test/tiny" hub="${site.hub}" lab="refine"></photo-finish>`,
  );
  const name = (lab) => page.locator('photo-finish').evaluate((widget, lab) => widget.setAttribute('lab', lab), lab);
  const show = async ({ name: lab, question }) => {
    await name(lab);
    await page.getByRole('heading', { name: question }).waitFor();
  };
  const fetched = (pattern) => site.requests.filter(({ method, url }) => method === 'GET' && pattern.test(url));
  // kinds.test.js has the labs whose lanes name their own models.
  const labs = LABS.filter(({ unread }) => !unread.includes('model'));
  for (const lab of labs.filter(({ lanes }) => lanes.length)) {
    await show(lab);
    await page.getByText('The first run downloads 0.6 MB').waitFor();
    assert.match(await page.locator('.recorded').textContent(), /^A recording, not your device\. \w.+\.$/);
  }
  assert.deepEqual(fetched(/wasm|safetensors/), []);
  await show(LABS.find((lab) => lab.name === 'routing'));
  await press(page, 'Details and options');
  await page.getByLabel('Strong lane', { exact: true }).waitFor();
  assert.deepEqual(fetched(/\/worker\.js|safetensors/), []);

  // making.test.js has the labs that make a model.
  for (const lab of labs.filter(({ name }) => name !== 'best-file' && name !== 'distill')) {
    await show(lab);
    await page.getByRole('button', { name: lab.action }).click();
    const kept = page.getByText(/^So far|Measured just now/).first();
    await kept.waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    assert.ok(await kept.isVisible(), lab.name);
    await assertAccessible(page, 'photo-finish');
    assert.deepEqual(
      await page.locator('.table').evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth)),
      [],
    );
  }
  await name('lab');
  await page.getByText('There is no lab called “lab”').waitFor();
  await page.locator('photo-finish').evaluate((widget) => widget.remove());
  await until(() => page.workers().length === 0);
  assert.deepEqual(uncaught, []);
});

test('a poster’s button runs its lab, and the embed code of a lab has its options', async (t) => {
  const { site, context } = await visitor(t);
  const page = await openLab(context, site, { ...TINY, lab: 'refine', seed: '4' });
  await page.getByLabel('Precision').selectOption('f32');
  await page.getByLabel('Drafts in a round').fill('2');
  await page.getByRole('textbox', { name: 'Test set' }).fill(testSet());
  await set(page, { 'Max tokens': '9' });
  await runLab(page);
  const host = await openHost(t, context, await page.getByLabel('Embed code').inputValue());
  await press(host, 'Run the test set');
  await host.locator('[data-state=done]').waitFor();
  const [ours, theirs] = await Promise.all(
    [page, host].map(async (one) => [
      await one.locator('.run-with').textContent(),
      (await cells(one, '1 round of 2 drafts')).at(-1),
    ]),
  );
  assert.deepEqual(theirs, ours);
  assert.match(ours[0], /f32 \(refine=1;drafts=2;workspace=16\) on the set .+ Max tokens 9, temperature 0, seed 4/);
});

test('the race does not download the labs', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  await race(page);
  assert.equal(site.downloads('split_labs.wasm'), 0);
  await page.getByRole('link', { name: 'Labs' }).click();
  await page.locator('.lab').waitFor();
  assert.equal(site.downloads('split_labs.wasm'), 1);
});
