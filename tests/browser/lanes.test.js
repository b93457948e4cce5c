// Composed lanes, the presets, and models of the visitor's own.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { TINY } from './rig/paths.js';
import { drop, press, race, result, set } from './rig/visit.js';
import { assertGoodRace, command, completions, GREEDY, prepend, useBrowser } from './tiny.js';

const visitor = useBrowser();
const generate = (flags) => command(`generate --max-tokens 32 --json ${flags} --prompt`, completions[0].prompt).ids;

test('the ladder races four precisions from one download, as the command runs them', async (t) => {
  const { open, site, uncaught } = await visitor(t);
  const page = await open();
  await press(page, 'The ladder');
  const { lanes, lens } = await race(page);
  assert.deepEqual(await page.locator('.strip .tag').allTextContents(), ['mxfp4', 'int4', 'int8', 'f32']);
  for (const { precision, ids } of lanes) assert.deepEqual(ids, generate(`--model TINY --precision ${precision}`));
  assert.deepEqual([lanes[3].lens, lanes[0].lens], [null, lens]);
  assert.ok(lanes.slice(0, 2).every((lane) => lane.lens.meanKl > 10 * lanes[2].lens.meanKl));
  assert.equal(site.downloads('model.safetensors'), 1);
  assert.equal(await page.locator('.verdict').count(), 3);

  const areas = await page.locator('.plot circle').evaluateAll((all) => all.map((point) => point.r.baseVal.value ** 2));
  assert.ok(areas[0] < areas[1] && areas[1] < areas[2] && areas[2] < areas[3] / 2, `${areas}`);

  // Lanes that stay keep their weights.
  const workers = page.workers();
  await press(page, 'int8 against f32');
  await assertGoodRace(page);
  assert.ok(page.workers().every((worker) => workers.includes(worker)));
  assert.deepEqual(uncaught, []);
});

test('any lane can be the reference, and equal lanes share one worker', async (t) => {
  const page = await (await visitor(t)).open();
  await press(page, 'Compose lanes');
  await press(page, 'Add a lane');
  await press(page, 'Add a lane');
  assert.equal(await page.getByRole('button', { name: 'Add a lane' }).count(), 0);
  await press(page, 'Remove lane 3');
  await page.getByLabel('Lane 3 precision').selectOption('int8');
  await page.getByLabel('Reference: lane 1').check();
  const { lanes } = await race(page);
  assert.deepEqual(await page.locator('.strip .tag').allTextContents(), ['int8 #1', 'f32', 'int8 #3']);
  assert.deepEqual([lanes[0].lens, lanes[2].lens.meanKl, lanes[2].ids], [null, 0, lanes[0].ids]);
  assert.ok(lanes[1].lens.meanKl > 0);
  assert.equal(page.workers().length, 2);
});

test('a lane with another tokenizer is compared in bits per byte, and the page says why', async (t) => {
  const { open, own } = await visitor(t);
  const tokenizer = JSON.parse(readFileSync(join(TINY, 'tokenizer.json'), 'utf8'));
  const { vocab } = tokenizer.model;
  [vocab.e, vocab.t] = [vocab.t, vocab.e];
  writeFileSync(join(own, 'tokenizer.json'), JSON.stringify(tokenizer));
  const page = await open();
  await press(page, 'Compose lanes');
  await page.getByLabel('Lane 1 model').fill('test/own');
  const { lens } = await race(page);
  assert.deepEqual([lens.meanKl, lens.top1Agreement, lens.firstDivergence], [null, null, null]);
  await page.getByText('There is no KL for test/own int8: with another tokenizer').waitFor();
  const [, ours, theirs] = /needed (\S+) bits per byte .* against (\S+)\.$/.exec(
    await page.locator('.verdict').textContent(),
  );
  assert.ok(Number(ours) > Number(theirs));
  assert.match(await page.locator('.plot svg').getAttribute('aria-label'), /bits per byte/);
});

test('lanes that may not fit in memory are named before their weights download', async (t) => {
  const { open, site, context, own } = await visitor(t);
  await context.addInitScript(() => Object.defineProperty(navigator, 'deviceMemory', { value: 0.125 }));
  const page = await open({ autorun: '' });
  await page.getByText(/They need about 7\d MB, .* reports 134 MB/).waitFor();
  assert.equal(site.downloads('model.safetensors'), 0);
  await press(page, 'Try anyway');
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);

  writeFileSync(join(own, 'config.json'), '{"model_type": "gpt2", "n_embd": 2048, "n_head": 16, "n_layer": 48}');
  await set(page, { Model: 'test/own' });
  await assert.rejects(race(page), /test\/own in bf16 would need about 5\.1 GB/);
  assert.equal(site.downloads('model.safetensors'), 1);
});

test('a dropped GGUF file races without any download, and a bad one is named', async (t) => {
  const { open, site, own } = await visitor(t);
  const file = join(own, '<b>mine.gguf');
  command('quantize --model TINY --precision int4 --out', file);
  const page = await open({ model: 'test/absent' });
  await drop(page, { '<b>mine.gguf': Buffer.from('version https://git-lfs.github.com/spec/v1') });
  await assert.rejects(race(page), /<b>mine.gguf cannot be used: it is a Git LFS pointer/);
  await drop(page, { '<b>mine.gguf': readFileSync(file) });
  const { lanes } = await race(page);
  assert.deepEqual([lanes[0].model, lanes[0].precision], ['<b>mine.gguf', 'int4']);
  assert.deepEqual(lanes[0].ids, generate('--model TINY --precision int4'));
  assert.match(await page.locator('.note').textContent(), /<b>mine.gguf is already quantized/);
  assert.ok(!site.requests.some(({ method, url }) => method === 'GET' && url.includes('/resolve/')));
  assert.deepEqual(await page.evaluate(() => caches.keys()), []);
});

test('chosen files in Hugging Face layout race, and a missing tokenizer is named', async (t) => {
  const page = await (await visitor(t)).open({ model: 'test/absent' });
  const choose = (...names) =>
    page.getByLabel('Open or drop model files').setInputFiles(names.map((name) => join(TINY, name)));
  await choose('config.json', 'model.safetensors');
  await assert.rejects(race(page), /has no tokenizer/);
  await choose('config.json', 'model.safetensors', 'tokenizer.json');
  await assertGoodRace(page);
});

test('a GGUF file at a foreign URL is asked about, then kept', async (t) => {
  const { open } = await visitor(t);
  const { site: foreign, own } = await visitor(t);
  command('quantize --model TINY --precision f32 --out', join(own, 'm.gguf'));
  const model = `${foreign.hub}/test/own/resolve/main/m.gguf`;
  const page = await open({ model, autorun: '' });
  await page.getByText(`would download a model from ${foreign.origin}`).waitFor();
  assert.deepEqual(foreign.requests, []);
  await press(page, 'Allow download');
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
  const requests = foreign.requests.length;
  await assertGoodRace(await open({ model }));
  assert.equal(foreign.requests.length, requests + 1, 'Only whether it has changed is asked.');
});

test('4-bit lanes write the command’s tokens with relaxed SIMD and without', async (t) => {
  const { open, site } = await visitor(t);
  const flags = (precision) => `generate --model TINY --precision ${precision} --max-tokens 32 --json --prompt`;
  const known = ['int4', 'mxfp4'].map((precision) => command(flags(precision), GREEDY.prompt).ids);
  for (const prelude of ['', 'WebAssembly.validate = () => false']) {
    site.faults.set('worker.js', prepend(prelude));
    const page = await open({ lanes: 'int4 mxfp4' });
    assert.deepEqual(
      (await race(page)).lanes.map(({ ids }) => ids),
      known,
    );
    await page.close();
  }
});

test('sharded weights race, are kept, and can be removed', async (t) => {
  const { open, site, own } = await visitor(t);
  const whole = readFileSync(join(TINY, 'model.safetensors'));
  const start = 8 + Number(whole.readBigUInt64LE());
  const tensors = Object.entries(JSON.parse(whole.toString('utf8', 8, start))).filter(
    ([name]) => name !== '__metadata__',
  );
  for (const [
    name,
    {
      data_offsets: [from, to],
      ...entry
    },
  ] of tensors) {
    const header = Buffer.from(JSON.stringify({ [name]: { ...entry, data_offsets: [0, to - from] } }));
    const length = Buffer.from(new BigUint64Array([BigInt(header.length)]).buffer);
    writeFileSync(
      join(own, `${name}.safetensors`),
      Buffer.concat([length, header, whole.subarray(start + from, start + to)]),
    );
  }
  const map = Object.fromEntries(tensors.map(([name]) => [name, `${name}.safetensors`]));
  writeFileSync(join(own, 'model.safetensors.index.json'), JSON.stringify({ weight_map: map }));
  writeFileSync(join(own, 'model.safetensors'), '');
  await assertGoodRace(await open({ model: 'test/own' }));

  const downloads = () =>
    site.requests.filter(({ method, url }) => method === 'GET' && url.includes('/resolve/')).length;
  const requests = downloads();
  const page = await open({ model: 'test/own' });
  await assertGoodRace(page);
  assert.equal(downloads(), requests);
  // Each removal is slow to be answered, and the page looks at the store meanwhile.
  await page.evaluate(() => {
    const remove = caches.delete.bind(caches);
    caches.delete = async (name) => {
      const outcome = await remove(name);
      dispatchEvent(new Event('focus'));
      return new Promise((resolve) => setTimeout(resolve, 300, outcome));
    };
  });
  await press(page, 'Remove it');
  await page.getByText('the first race downloads').waitFor();
  assert.deepEqual(await page.evaluate(() => caches.keys()), []);
});

test('a chat uses the template, the system prompt and the earlier turns', async (t) => {
  const { open, own } = await visitor(t);
  const page = await open({ prompt: 'Hi' });
  await press(page, 'Chat');
  await assert.rejects(race(page), /no chat template/);
  const template = '{% for m in messages %}{{ m.role[0] }}: {{ m.content }}{{ eos_token }}{% endfor %}a: ';
  writeFileSync(join(own, 'chat_template.jinja'), template);
  await set(page, { Model: 'test/own', 'System prompt': 'Brief.' });
  const spelled = (...turns) =>
    command(
      'generate --model TINY --precision f32 --max-tokens 32 --json --prompt',
      [...turns, 'a: '].join('<|endoftext|>'),
    );

  const first = (await race(page)).lanes[1];
  assert.deepEqual(first.ids, spelled('s: Brief.', 'u: Hi').ids);
  await page.locator('.lane.lane-1').getByRole('button', { name: 'Reply to this answer' }).click();
  await page.keyboard.type('More');
  assert.deepEqual(await page.locator('.turns span').allTextContents(), ['Hi', first.text]);
  const second = await race(page);
  assert.deepEqual(
    [second.prompt, second.lanes[1].ids],
    ['More', spelled('s: Brief.', 'u: Hi', `a: ${first.text}`, 'u: More').ids],
  );
  await press(page, 'Start a new chat');
  assert.deepEqual((await race(page)).lanes[1].ids, spelled('s: Brief.', 'u: More').ids);
});

test('a template that doubles a text without end is refused, and the next race is good', async (t) => {
  const { open, own } = await visitor(t);
  const doubling =
    '{% set own = namespace(text=messages[0].role) %}{% for _ in range(32) %}{% set own.text = own.text ~ own.text %}{% endfor %}';
  writeFileSync(join(own, 'chat_template.jinja'), doubling);
  const page = await open({ model: 'test/own', chat: '' });
  await assert.rejects(race(page), /ran out of fuel/);
  await press(page, 'Text');
  await assertGoodRace(page);
});

test('only a chat loads the template engine, and a failure of either says why', async (t) => {
  const { open, own, site } = await visitor(t);
  writeFileSync(
    join(own, 'chat_template.jinja'),
    '{% for m in messages %}{{ raise_exception("No <b>chats</b>") }}{% endfor %}',
  );
  const page = await open({ model: 'test/own' });
  await assertGoodRace(page);
  assert.equal(site.downloads('chat-template_bg.wasm'), 0);
  await press(page, 'Chat');
  site.faults.set('chat-template_bg.wasm', (response) => response.writeHead(404).end());
  await assert.rejects(race(page), /code for chats did not load/);
  site.faults.clear();
  await assert.rejects(race(page), /chat template failed \(invalid operation: No <b>chats<\/b>/);
});
