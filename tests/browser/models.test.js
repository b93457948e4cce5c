// Choosing a model, what its hub says of it, and whether it fits.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { needs } from './host.js';
import { WEIGHTS, inTurn, status } from './hub.js';
import { FIXTURES } from './rig/paths.js';
import { sendFile } from './rig/site.js';
import { drop, press, race, result, set, wasmBytes } from './rig/visit.js';
import { GREEDY, assertAccessible, assertGoodRace, command, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });
const greedy = (flags) => command(`generate --json --max-tokens 32 ${flags} --prompt`, GREEDY.prompt).ids;

test('the catalog says what each model is and whether it fits, and one press chooses it', async (t) => {
  const { open, context } = await visitor(t, { viewport: { width: 375, height: 800 } });
  await context.addInitScript(() => Object.defineProperty(navigator, 'deviceMemory', { value: 4 }));
  const page = await open();
  await press(page, 'Browse the catalog');
  const row = (name) => page.getByRole('group', { name: 'The catalog' }).getByRole('button', { name });
  assert.match(await row('DistilGPT2').textContent(), /82M parameters · 354 MB download .* distilled from GPT-2Fits/);
  assert.match(await row('SmolLM2 1.7B').textContent(), /Too large for this device/);
  await assertAccessible(page);
  await row('Granite 4.0').click();
  assert.equal(await page.getByLabel('Model', { exact: true }).inputValue(), 'granite-4.0-350m');
  await press(page, 'Undo');
  await assertGoodRace(page);
});

test(
  'a repository of GGUF files lists them, and one in parts races from the hub, this site and the device',
  needs('llama-quantize'),
  async (t) => {
    const mounts = {};
    const { open, site, own } = await visitor(t, {}, { mounts });
    command('quantize --model TINY --precision f32 --out', join(own, 'full.gguf'));
    const llama = (program, ...flags) => execFileSync(program, flags, { cwd: own, stdio: 'ignore' });
    llama('llama-quantize', 'full.gguf', 'whole.gguf', 'Q4_K_M');
    llama('llama-gguf-split', '--split-max-tensors', '20', 'whole.gguf', 'm');
    const parts = [1, 2].map((part) => `m-0000${part}-of-00002.gguf`);
    const known = greedy(`--model ${join(own, 'whole.gguf')}`);
    const html = JSON.stringify(parts.map((path) => ({ path, size: 1e6 })));
    site.pages.set('/hub/api/models/test/absent-GGUF/tree/main', { html });
    const assertRaces = async (page, backend = 'cpu', ids = known) => {
      const [lane] = (await race(page)).lanes;
      assert.deepEqual([lane.backend, lane.ids], [backend, ids]);
      assert.match(await page.locator('.note').textContent(), /keeps its values and runs in Q4_K_M/);
    };
    let page = await open({ model: 'test/absent-GGUF', backend: 'cpu' });
    await press(page, `${parts[0]}, 2.0 MB`);
    assert.equal(await page.getByLabel('Model', { exact: true }).inputValue(), `test/absent-GGUF/${parts[0]}`);
    await set(page, { Model: `hf.co/test/own?show_file_info=${parts[1]}` });
    await assertRaces(page);
    await drop(page, Object.fromEntries(parts.map((name) => [name, readFileSync(join(own, name))])));
    await assertRaces(page);

    mounts.models = own;
    page = await open({ model: `/models/${parts[0]}`, lanes: 'int8@gpu int8@cpu' });
    // The GPU rounds no activations.
    await assertRaces(page, 'gpu', greedy(`--precision f32 --model ${join(own, 'whole.gguf')}`));
  },
);

test('a token opens a gated model, and is in no link or storage', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('config.json', (response, path) =>
    (response.req.headers.authorization === 'Bearer hf_SECRET' ? sendFile : status(401))(response, path),
  );
  const page = await open({ backend: 'cpu' });
  await assert.rejects(race(page), /give your token: in the page under Settings/);
  await set(page, { 'Access token': 'hf_SECRET' });
  await assertGoodRace(page);
  assert.ok(site.requests.every(({ url, token }) => !token || url.startsWith('/hub/test/tiny/')));
  assert.doesNotMatch(
    await page.evaluate(() => JSON.stringify([location.href, localStorage, sessionStorage])),
    /SECRET/,
  );
});

test('a spent rate limit is waited out for as long as the hub says', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set(WEIGHTS, inTurn(status(429, { ratelimit: '"resolvers";r=0;t=240' })));
  const page = await open({ backend: 'cpu', autorun: '' });
  await page.getByText('Trying again in 241 s.').waitFor();
});

test('where f32 does not fit, its lane takes the exact bf16 and says so, and an iPhone is warned', async (t) => {
  const { open, context } = await visitor(t);
  await context.addInitScript(() => Object.defineProperty(navigator, 'deviceMemory', { value: 0.125 }));
  const { prompt, ids } = JSON.parse(readFileSync(join(FIXTURES, 'tiny-granitemoe.json'), 'utf8')).completions[0];
  let page = await open({ model: 'test/experts', backend: 'cpu', prompt, autorun: '' });
  await press(page, 'Try anyway');
  const { lanes, quantizedReference } = await result(page);
  assert.deepEqual([lanes[1].precision, lanes[1].ids, quantizedReference ?? null], ['bf16', ids, null]);
  assert.match(
    await page.locator('.note').textContent(),
    /would not fit in f32, so that lane runs in bf16, which holds its published weights exactly/,
  );

  const phone = await visitor(t, { userAgent: 'Mozilla/5.0 (iPhone; CPU iPhone OS 26_0 like Mac OS X)' });
  await phone.context.addInitScript(() => Object.defineProperty(navigator, 'deviceMemory', { value: undefined }));
  writeFileSync(join(phone.own, 'config.json'), '{"model_type": "gpt2", "n_embd": 1024, "n_head": 16, "n_layer": 24}');
  page = await phone.open({ model: 'test/own', backend: 'cpu', autorun: '' });
  await page.getByText(/They need about (1\.9|2\.0) GB, .* a phone’s browser may end a tab/).waitFor();
  assert.equal(phone.site.downloads(WEIGHTS), 0);
});

test('memory is taken for the tokens that come, not for all that may', async (t) => {
  const { open, own } = await visitor(t);
  for (const name of ['config.json', WEIGHTS, 'tokenizer.json'])
    writeFileSync(join(own, name), readFileSync(join(FIXTURES, 'tiny-llama', name)));
  const config = JSON.parse(readFileSync(join(own, 'config.json'), 'utf8'));
  const { prompt, ids } = JSON.parse(readFileSync(join(FIXTURES, 'tiny-llama.json'), 'utf8')).completions[0];
  writeFileSync(
    join(own, 'config.json'),
    JSON.stringify({ ...config, max_position_embeddings: 1e6, eos_token_id: ids[3] }),
  );
  const page = await open();
  const answer = await page.evaluate(async (prompt) => {
    const { load } = await import(new URL('embed.js', location.href).href);
    return (await load({ model: 'test/own', hub: '/hub', backend: 'cpu', precision: 'f32' })).generate({
      prompt,
      maxTokens: 1e6,
    });
  }, prompt);
  assert.deepEqual([answer.ids, answer.stop], [ids.slice(0, ids.indexOf(ids[3]) + 1), 'end']);
  const [bytes] = await wasmBytes(page);
  assert.ok(bytes < 20e6, `${bytes}`);
});

test('a chat can switch thinking off, and says where a template has no switch', async (t) => {
  const { open, own } = await visitor(t);
  const template = '{{ messages[0].content }}{% if enable_thinking is false %} the keeper{% endif %}';
  writeFileSync(join(own, 'chat_template.jinja'), template);
  const page = await open({ model: 'test/own', chat: '', backend: 'cpu' });
  await assertGoodRace(page);
  await page.getByLabel('Answer without thinking first').check();
  assert.deepEqual((await race(page)).lanes[1].ids, greedy(`--model ${own} --precision f32 --chat --no-thinking`));
  assert.notDeepEqual(greedy(`--model ${own} --chat --no-thinking`), greedy(`--model ${own} --chat`));

  await press(page, 'Remove it');
  writeFileSync(join(own, 'chat_template.jinja'), template.replace('enable_thinking', 'other'));
  const plain = await open({ model: 'test/own', chat: '', thinking: 'off', backend: 'cpu' });
  await assertGoodRace(plain);
  assert.match(await plain.locator('.note').textContent(), /has no switch for thinking/);
});
