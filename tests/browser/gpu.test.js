// The race in a browser with WebGPU. A software adapter proves the answers, not the speed.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { FIXTURES, photofinish } from './rig/paths.js';
import { SLOW } from './rig/slow.js';
import { withoutFeature } from './rig/stand-in.js';
import { drop, press, race, set } from './rig/visit.js';
import {
  assertGoodRace,
  assertRotaryModelsRace,
  command,
  completions,
  editShaders,
  prepend,
  useBrowser,
} from './tiny.js';

const visitor = useBrowser({ webgpu: true });

test('the GPU gives the reference tokens for every prompt', SLOW, async (t) => {
  const { open, uncaught } = await visitor(t);
  const page = await open({ backend: 'gpu' });
  for (const { prompt, ids } of completions) {
    await page.getByLabel('Prompt', { exact: true }).fill(prompt);
    const { lanes, lens } = await race(page);
    assert.deepEqual([lanes[0].backend, lanes[1].backend], ['gpu', 'gpu'], await page.locator('.note').textContent());
    assert.deepEqual(lanes[1].ids, ids);
    assert.ok(lens.meanKl > 0 && lens.meanKl < 0.001);
  }
  assert.match(await page.locator('.backend dd').first().textContent(), /^WebGPU · \w/);
  assert.deepEqual(uncaught, []);
});

test('the GPU and the CPU sample the same tokens', async (t) => {
  const { open } = await visitor(t);
  const answers = [];
  for (const backend of ['gpu', 'cpu']) {
    const page = await open({ backend, temperature: '0.8', 'max-tokens': '16' });
    await set(page, { 'Repetition penalty': '1.3' });
    const { lanes } = await race(page);
    assert.equal(lanes[0].backend, backend);
    answers.push(lanes.map((lane) => lane.ids));
  }
  assert.deepEqual(answers[0], answers[1]);
});

for (const [fault, prelude, reason] of [
  ['silently computes wrong values', editShaders('0.044715', '0.44715'), /self-check \(it computed/],
  ['samples wrongly', editShaders('0x85ebca6bu', '0x85ebca6du'), /self-check \(it sampled/],
  ['rejects a shader', editShaders('fn finish(', 'fn finished('), /self-check/],
  ['has no worker', 'throw new Error("broken")', /worker did not load/],
]) {
  test(`the CPU takes over from a GPU that ${fault}`, async (t) => {
    const { open, site } = await visitor(t);
    site.faults.set('gpu-worker.js', prepend(prelude));
    const page = await open({ backend: 'gpu' });
    await assertGoodRace(page, 'cpu');
    assert.match(await page.locator('.note').textContent(), reason);
    assert.equal(site.downloads('model.safetensors'), 1);
  });
}

test('a GPU that refuses the shaders with subgroups races without them', async (t) => {
  const { open, site } = await visitor(t);
  const counting = `self.refused = 0; {
    const create = GPUDevice.prototype.createShaderModule;
    GPUDevice.prototype.createShaderModule = function (options) {
      self.refused += options.code.includes('subgroupShuffle');
      return create.call(this, options);
    } }`;
  site.faults.set('gpu-worker.js', prepend(`${counting};${editShaders('enable subgroups;', 'enable refusal;')}`));
  const page = await open({ backend: 'gpu', lanes: 'f32 f32' });
  await assertGoodRace(page, 'gpu');
  const isOffered = await page.evaluate(async () => (await navigator.gpu.requestAdapter()).features.has('subgroups'));
  assert.equal(await page.workers()[0].evaluate(() => self.refused > 0), isOffered);
});

test('the preset races our kernels against plain burn, and the API has that backend too', async (t) => {
  const { open, site, uncaught } = await visitor(t);
  // burn itself asks for timestamps.
  site.faults.set('gpu-worker.js', prepend(withoutFeature('timestamp-query')));
  const page = await open({ 'max-tokens': '4' });
  await press(page, 'Tuned against plain burn');
  const { lanes, lens } = await race(page);
  const ids = completions[0].ids.slice(0, 4);
  assert.deepEqual(
    lanes.flatMap((lane) => [lane.backend, lane.ids]),
    ['gpu', ids, 'burn', ids],
    await page.locator('.note').textContent(),
  );
  assert.ok(lens.meanKl < 1e-6);
  assert.match(await page.locator('.verdict').first().textContent(), /^GPU ran .+ plain burn/);

  const experts = JSON.parse(readFileSync(join(FIXTURES, 'tiny-granitemoe.json'), 'utf8')).completions[0];
  const answer = await page.evaluate(
    async ([hub, prompt]) => {
      const lane = await (
        await import('./api.js')
      ).load({ model: 'test/experts', hub, precision: 'f32', backend: 'burn' });
      return [lane.backend, (await lane.generate({ prompt, maxTokens: 2 })).ids];
    },
    [site.hub, experts.prompt],
  );
  assert.deepEqual([answer, uncaught], [['burn', experts.ids.slice(0, 2)], []]);
});

test('the CPU takes over when the device is lost between races', async (t) => {
  const { open, site } = await visitor(t);
  const keepDevice = `
    const request = GPUAdapter.prototype.requestDevice;
    GPUAdapter.prototype.requestDevice = async function (options) {
      return (self.device = await request.call(this, options));
    }`;
  site.faults.set('gpu-worker.js', prepend(keepDevice));
  const page = await open({ backend: 'gpu' });
  await assertGoodRace(page, 'gpu');
  await page.workers()[0].evaluate(() => self.device.destroy());
  await assertGoodRace(page, 'cpu');
  assert.match(await page.locator('.note').textContent(), /The GPU failed/);
});

test('models with each kind of layer give the reference tokens on the GPU', SLOW, async (t) => {
  await assertRotaryModelsRace((await visitor(t)).open, 'gpu');
});

test('the CPU and the GPU race each other, in 4 bits too', async (t) => {
  const page = await (await visitor(t)).open({ 'max-tokens': '16' });
  await press(page, 'CPU against GPU');
  await press(page, 'Compose lanes');
  for (const precision of ['int8', 'int4', 'mxfp4']) {
    for (const lane of [1, 2]) await page.getByLabel(`Lane ${lane} precision`).selectOption(precision);
    const { lanes, lens } = await race(page);
    assert.deepEqual(await page.locator('.strip .tag').allTextContents(), ['GPU', 'CPU']);
    assert.deepEqual([lanes[0].backend, lanes[0].precision], ['gpu', precision]);
    // For 4-bit weights the CPU rounds activations to 8 bits, and the GPU does not.
    if (precision === 'int8') assert.deepEqual(lanes[0].ids, lanes[1].ids);
    assert.ok(lens.meanKl < (precision === 'int8' ? 1e-5 : 2e-3), `${lens.meanKl}`);
  }
});

test('a file that was made for a size gives the tokens of the command on the GPU and on the CPU', async (t) => {
  const { open, own } = await visitor(t);
  const file = join(own, 'mixed.gguf');
  const text = join(FIXTURES, 'story.txt');
  const made = photofinish('quantize', '--model', own, '--max-mb', '0.17', '--calibration', text, '--out', file);
  assert.ok(new Set(made.stdout.match(/\bI?Q\d_\w+/g)).size > 2, made.stdout + made.stderr);
  const { ids } = command(`generate --max-tokens 16 --json --model ${file} --prompt`, completions[0].prompt);
  const page = await open({ 'max-tokens': '16' });
  await drop(page, { 'mixed.gguf': readFileSync(file) });
  await press(page, 'CPU against GPU');
  const { lanes } = await race(page);
  assert.deepEqual([lanes[0].backend, lanes[0].ids, lanes[1].backend, lanes[1].ids], ['gpu', ids, 'cpu', ids]);
  assert.match(await page.locator('.note').textContent(), /mixed.gguf is already quantized.* mixed/);
});

test('norms use subgroups where the adapter has them, and give the same tokens without', async (t) => {
  for (const hasSubgroups of [true, false]) {
    const { open, site } = await visitor(t);
    const prelude = `${hasSubgroups ? '' : withoutFeature('subgroups')}
      const create = GPUDevice.prototype.createShaderModule;
      GPUDevice.prototype.createShaderModule = function (options) {
        self.usedSubgroups ||= options.code.includes('subgroupAdd');
        return create.call(this, options);
      }`;
    site.faults.set('gpu-worker.js', prepend(prelude));
    const page = await open({ backend: 'gpu' });
    await assertGoodRace(page, 'gpu');
    const isOffered = await page.evaluate(async () => (await navigator.gpu.requestAdapter()).features.has('subgroups'));
    assert.equal(await page.workers()[0].evaluate(() => self.usedSubgroups), hasSubgroups && isOffered);
  }
});

test('the GPU keeps to a schema, with the tokens of the CPU', async (t) => {
  const schema = '{"type": "array", "minItems": 2, "maxItems": 2, "items": {"enum": [7, "é", null]}}';
  const page = await (
    await visitor(t)
  ).open({ lanes: 'f32@gpu f32@cpu', schema, temperature: '1', 'max-tokens': '16' });
  const [onGpu, onCpu] = (await race(page)).lanes;
  assert.deepEqual([onGpu.backend, onGpu.ids, onGpu.text.trim()[0]], ['gpu', onCpu.ids, '[']);
});
