// Each lab by its link and in someone's docs, on tiny-gpt2.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { LABS } from '../../www/labs/catalog.js';
import { startEndpoint } from './endpoint.js';
import { openHost, script, until } from './host.js';
import { openLab, runLab } from './rig/lab.js';
import { press, race } from './rig/visit.js';
import { assertAccessible, command, prepend, useBrowser } from './tiny.js';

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

const cells = (page, heading) =>
  page
    .getByRole('row')
    .filter({ has: page.getByRole('rowheader', { name: heading }) })
    .first()
    .getByRole('cell')
    .allTextContents();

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
    /^With the draft, f32 decoded .+ alone, kept \d+% of \d+ drafted tokens, and wrote the very same tokens on 10 of 10 prompts\.$/,
  );
  await press(page, 'int4 draft');
  assert.match(await runLab(page), /10 of 10 prompts/);
  assert.ok(await page.locator('.answer .accepted').count());
  await page.getByText('Options', { exact: true }).click();
  await page.getByLabel('Lanes', { exact: true }).fill('f32;batch=2');
  await assert.rejects(runLab(page), /needs a lane such as f32;draft=int8/);
  await page.getByLabel('Lanes', { exact: true }).fill('f32;draft=test/llama:int8');
  await page.getByLabel('Max tokens').fill('0');
  await press(page, 'Race with a draft');
  await page.getByText('not “0”. Change it under Options').waitFor();
  await page.getByLabel('Max tokens').fill('');
  assert.match(await runLab(page), /10 of 10 prompts/);
  for (const kind of ['rejected', 'own']) assert.ok(await page.locator(`.answer .${kind}`).count(), kind);
});

test('batching serves the queue at each width, continuous and static', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'batching' });
  assert.match(verdict, /^Served alone, a user’s tokens come|^Batching gains nothing/);
  const modes = [2, 4, 8, 16].flatMap((width) => [`${width}, static`, `${width}, continuous`]);
  assert.deepEqual(await page.getByRole('rowheader').allTextContents(), ['One at a time', ...modes]);
  assert.equal(await page.locator('.timeline rect').count(), 32);
  const [, total, , cost] = (await cells(page, '8, continuous')).map((text) => Number(text.replace(/[$,]/g, '')));
  assert.ok(Math.abs(cost - 1e6 / 3600 / total) < 0.01 + cost / 100);
});

test('best of N grades each picker beside the slow answer', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'best-of', set: testSet(), lanes: 'f32;best-of=4;judge=f32' });
  assert.match(verdict, /^On 4 prompts, best of 4 by .+ one slow answer, in .+ with a checker it got 3, against 3\.$/);
  assert.deepEqual((await cells(page, 'One slow answer')).slice(0, 2), ['3 of 4', '30% to 95%']);
  assert.equal(await page.locator('.scene dt:text("Samples") + dd bdi').count(), 4);
});

test('refining shows its drafts and workspaces, and counts its tokens', async (t) => {
  const { page, verdict } = await finished(t, {
    lab: 'refine',
    set: testSet(),
    lanes: 'f32;refine=2;drafts=3;workspace=5',
  });
  assert.match(verdict, /^On 4 prompts, refining got .+ a single pass, for .+ the tokens, and its answer began after/);
  assert.deepEqual(await page.locator('.scene dt').allTextContents(), [
    'Prompt',
    'Expected',
    'Drafts',
    'Workspace',
    'Drafts',
    'Workspace',
    'Answer',
  ]);
  const [single, refined] = [await cells(page, 'A single pass'), await cells(page, '2 rounds of 3 drafts')];
  assert.deepEqual([single[0], single.slice(-2), refined.slice(-2)], ['3 of 4', ['8.00', '8.00'], ['66.0', '34.0']]);
});

test('routing reports on the held-out half, also with a remote strong lane', async (t) => {
  const { page, verdict } = await finished(t, { lab: 'routing', set: testSet() });
  assert.match(verdict, /of 2 held-out prompts right, against .*1 for the strong/);
  assert.deepEqual(
    (await page.getByRole('rowheader').allTextContents()).map((name) => name.split(',')[0]),
    ['Always fast', 'Always strong', 'Per request', 'Per token', 'Plan and execute'],
  );
  assert.match(await page.locator('.legend').textContent(), /At random/);

  const endpoint = await startEndpoint(t);
  await page.getByText('Options', { exact: true }).click();
  await page.getByLabel('Lanes', { exact: true }).fill(`int8;route=remote@${endpoint.url}`);
  await page.getByLabel('Max tokens').fill('16');
  await page.getByLabel('Test set').fill('prompt,expected\na,two\nb,two');
  const [remote] = await Promise.all([runLab(page), press(page, 'Send it')]);
  assert.match(remote, /got 1 of 1 held-out prompt right, against 0 for the fast lane and 1 for the strong/);
  assert.equal(endpoint.asked.length, 4);
});

test('the estimates are filled in from the last race, say so, and follow their inputs', async (t) => {
  const { site, context, open, uncaught } = await visitor(t);
  const [fast] = (await race(await open())).lanes.toSorted(
    (one, other) => other.decodeTokensPerS - one.decodeTokensPerS,
  );
  const page = await openLab(context, site, { lab: 'worth-it' });
  assert.equal(
    Number(await page.getByLabel('Tokens/s, fast').inputValue()),
    Number(fast.decodeTokensPerS.toPrecision(4)),
  );
  await page.getByText(`From your last race: test/tiny ${fast.precision}`).first().waitFor();
  assert.equal((await cells(page, 'Whole chain right'))[1], '10.7%');
  for (const [label, value] of [
    ['Tokens/s, fast', '100'],
    ['First token, ms, fast', '50'],
    ['Right steps, %, fast', '1,0'],
  ])
    await page.getByLabel(label).fill(value);
  assert.equal((await cells(page, 'Tokens within 450 ms'))[0], '41');
  assert.match(await page.locator('.verdict').textContent(), /^Estimate The fast lane is not worth it/);
  await page.getByLabel('Steps in the chain').fill('<b>');
  await page.getByText('must be a number from 1 to 1000, not “<b>”').waitFor();
  await page.getByLabel('Steps in the chain').fill('2');
  await runLab(page);
  assert.deepEqual(
    [await page.getByLabel('Tokens/s, fast').inputValue(), await page.getByText('Measured just now').count()],
    ['100', 2],
  );
  await assertAccessible(page);

  await page.getByRole('link', { name: 'The memory wall' }).click();
  await page.getByText('In your last race, test/tiny f32 read').waitFor();
  assert.deepEqual((await cells(page, 'Cerebras')).slice(-3), ['19.8B', '4', '150,000']);
  await page.getByRole('button', { name: 'Mixtral' }).click();
  await page.getByLabel('Bits for each').fill('8');
  assert.deepEqual((await cells(page, 'Cerebras')).slice(-3), ['39.6B', '2', '1,620,000']);
  assert.match(
    await runLab(page),
    /^Estimate This device reads [\d.]+ .B\/s, and test\/tiny f32 decodes at \d+% of what that allows/,
  );
  assert.equal(await page.locator('.bars line').count(), 2);
  await assertAccessible(page);
  assert.deepEqual(uncaught, []);
});

test('in a narrow column of another site, every lab loads nothing heavy until asked, and Stop keeps its results', async (t) => {
  const { site, context, uncaught } = await visitor(t, { viewport: { width: 336, height: 800 }, colorScheme: 'dark' });
  // Each reply of a worker comes a little late, so that there is time to stop.
  site.faults.set(
    'worker.js',
    prepend(
      'const post = postMessage, now = () => performance.now(); self.postMessage = (reply) => { for (const end = now() + (reply.generated || reply.served || reply.timed ? 150 : 0); now() < end; ); post(reply); }',
    ),
  );
  const page = await openHost(
    t,
    context,
    `${script(site)}<photo-finish model="test/tiny" hub="${site.hub}" lab="lab"></photo-finish>`,
  );
  await page.getByText('There is no lab called “lab”').waitFor();
  const show = async (lab) => {
    await page.locator('photo-finish').evaluate((widget, lab) => widget.setAttribute('lab', lab), lab);
    await page.getByRole('heading', { name: (await LABS.get(lab).load()).default.question }).waitFor();
  };
  for (const lab of LABS.keys()) await show(lab);
  assert.deepEqual(
    site.requests.filter(({ method, url }) => method === 'GET' && /wasm|safetensors/.test(url)),
    [],
  );

  for (const lab of LABS.keys()) {
    await show(lab);
    await page.locator('.offer button').click();
    const kept = page.getByText(/^So far|Measured just now/).first();
    await kept.waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    assert.ok(await kept.isVisible(), lab);
    await assertAccessible(page, 'photo-finish');
  }
  await page.locator('photo-finish').evaluate((widget) => widget.remove());
  await until(() => page.workers().length === 0);
  assert.deepEqual(uncaught, []);
});
