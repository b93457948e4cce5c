// Each strategy as a lane: in the page, the widget and the JavaScript API.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { piece, startEndpoint } from './endpoint.js';
import { RUN, openHost, script, tag } from './host.js';
import { SLOW } from './rig/slow.js';
import { INTERVAL, press, race, result } from './rig/visit.js';
import { GREEDY, assertAccessible, assertGoodRace, command, completions, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });
const [{ ids }] = completions;

const STRATEGIES = [
  'draft=int4',
  'draft=lookup',
  'batch=4',
  'best-of=3;judge=f32',
  'refine=1;drafts=2',
  'route=int4;per=token',
  'planner=int8',
];

function edit(folder, name, change) {
  const json = JSON.parse(readFileSync(join(folder, name), 'utf8'));
  change(json);
  writeFileSync(join(folder, name), JSON.stringify(json));
}

test('a composed lane with a draft writes the reference tokens, and its link says so', async (t) => {
  const { open, uncaught } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await open({ backend: 'cpu' });
  await press(page, 'Compose lanes');
  await page.getByLabel('Lane 1 precision').selectOption('f32');
  await page.getByLabel('Lane 1 strategy').fill('draft=int8');
  const [drafted, plain] = (await assertGoodRace(page)).lanes;
  assert.deepEqual([drafted.ids, drafted.strategy, plain.work], [ids, 'draft=int8', null]);
  assert.ok(drafted.work.accepted > 10 && drafted.weightBytes > plain.weightBytes);
  const verdict = new RegExp(
    `^To the end of its answer, f32 drafted ran .+ f32${INTERVAL}, and wrote the same text. It kept ${drafted.work.accepted} of ${drafted.work.drafted} `,
  );
  assert.match(await page.locator('.verdict').textContent(), verdict);
  await assertAccessible(page);
  await press(page, 'Copy link');
  assert.equal(
    new URL(await page.evaluate(() => navigator.clipboard.readText())).searchParams.get('lanes'),
    'f32;draft=int8,f32',
  );
  assert.deepEqual(uncaught, []);
});

test('every strategy races in the widget, and writes what the command does', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openHost(t, context, script(site) + tag(site, { backend: 'cpu', autorun: '' }));
  await result(page);
  for (const strategy of STRATEGIES) {
    await page
      .locator('photo-finish')
      .evaluate((widget, lanes) => widget.setAttribute('lanes', lanes), `f32;${strategy} f32`);
    const flags = strategy
      .split(';')
      .map((setting) => `--${setting.replace('=', ' ')}`)
      .join(' ');
    const known = command(
      `generate --model TINY --precision f32 --max-tokens 32 ${flags} --json --prompt`,
      GREEDY.prompt,
    );
    const [{ ids, work }] = (await result(page)).lanes;
    assert.deepEqual([ids, work.samples], [known.ids, known.work.samples], strategy);
  }
  assert.deepEqual(uncaught, []);
});

test('through the API, every strategy writes the same on the GPU as on the CPU', SLOW, async (t) => {
  const { site, context } = await visitor(t);
  const page = await openHost(t, context, '');
  const write = (backend, strategy) =>
    page.evaluate(
      async ({ script, prompt, ...options }) => {
        const lane = await (await import(script)).load({ model: 'test/tiny', precision: 'f32', ...options });
        let streamed = '';
        const { text, work } = await lane.generate({
          prompt,
          maxTokens: 10,
          onToken: ({ text }) => (streamed += text),
        });
        lane.dispose();
        return { backend: lane.backend, streamed, text, samples: work.samples, notes: work.notes };
      },
      { script: `${site.page}embed.js`, hub: site.hub, prompt: GREEDY.prompt, backend, strategy },
    );
  // Each new precision has a software adapter compile its shaders again.
  for (const strategy of STRATEGIES.map((strategy) => strategy.replace(/int\d/, 'f32'))) {
    const known = await write('cpu', strategy);
    assert.deepEqual(await write('gpu', strategy), { ...known, backend: 'gpu', streamed: known.text }, strategy);
  }
  await assert.rejects(write('cpu', 'batch=99'), /TypeError: batch must be a whole number from 1 to 16/);
});

test('another tokenizer, or a batch too large, is refused before any weights download', async (t) => {
  const { open, site, own } = await visitor(t);
  edit(own, 'tokenizer.json', ({ model: { vocab } }) => ([vocab.a, vocab.b] = [vocab.b, vocab.a]));
  edit(own, 'config.json', (config) => Object.assign(config, { n_positions: 100_000, n_layer: 100 }));
  for (const [query, cause] of [
    [{ lanes: 'f32;draft=test/own:int8 f32' }, /The draft has another tokenizer/],
    [{ lanes: 'test/own:f32;batch=16 f32', 'max-tokens': '90000' }, /will not fit in memory: 16 sequences/],
  ]) {
    await assert.rejects(race(await open({ backend: 'cpu', ...query })), cause);
  }
  assert.equal(site.downloads('model.safetensors'), 0);
});

test('a remote strong lane is asked once, after consent, and Stop ends its request', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const endpoint = await startEndpoint(t);
  const page = await openHost(
    t,
    context,
    script(site) + tag(site, { backend: 'cpu', lanes: `int8;route=big:remote@${endpoint.url};threshold=0.99 f32` }),
  );
  await page.getByText('A remote lane sends the prompt out').waitFor();
  await press(page, RUN);
  await page.getByLabel('Lane 1 key').fill('sk-key');
  assert.deepEqual(endpoint.asked, []);
  await press(page, 'Send it');
  const [{ text, tokens, work }] = (await result(page)).lanes;
  assert.deepEqual([text, work.handedOver], ['<b>One two three', tokens]);
  assert.deepEqual(
    endpoint.asked.map(({ model, key, prompt }) => [model, key, prompt]),
    [['big', 'Bearer sk-key', GREEDY.prompt]],
  );

  endpoint.answer = (response) => response.writeHead(429).end();
  await assert.rejects(race(page), /HTTP 429/);
  const asked = new Promise(
    (resolve) => (endpoint.answer = (response) => response.write(piece('a'), () => resolve([response]))),
  );
  await press(page, 'Race');
  const [response] = await asked;
  await Promise.all([
    new Promise((resolve) => response.on('close', resolve)),
    press(page, 'Stop'),
    page.getByText('Stopped.').waitFor(),
  ]);
  assert.deepEqual(uncaught, []);
});
