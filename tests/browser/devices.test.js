// Devices that fail, run out of memory or are hidden. Each ends in a message and a good race.

import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { until } from './host.js';
import { FIXTURES } from './rig/paths.js';
import { press, race, result } from './rig/visit.js';
import { assertGoodRace, prepend, upon, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });

const KEEP_DEVICE = `
  const request = GPUAdapter.prototype.requestDevice;
  GPUAdapter.prototype.requestDevice = async function (options) {
    return (self.device = await request.call(this, self.limits ? { ...options, requiredLimits: {} } : options));
  };`;
const REFUSE_BUFFERS = `
  const create = GPUDevice.prototype.createBuffer;
  GPUDevice.prototype.createBuffer = function (options) {
    return create.call(this, { ...options, size: options.mappedAtCreation ? options.size : 2 ** 42 });
  }`;
/** As in Safari 26. */
const NO_HANDLER = 'delete GPUDevice.prototype.onuncapturederror;';
/** Only an error tells of this, since what is read back is what was there before. */
const OVERSIZE = `
  const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
  GPUComputePassEncoder.prototype.dispatchWorkgroups = function () {
    dispatchWorkgroups.call(this, 1, 2 ** 31);
  }`;
/** What a driver reports when it fails on valid work. */
const INTERNAL = `
  const pop = GPUDevice.prototype.popErrorScope;
  GPUDevice.prototype.popErrorScope = async function () {
    return (await pop.call(this)) ?? (self.isFailing ? new GPUInternalError('The shader compiler gave up') : null);
  };`;
/** As if every weight of the model were NaN from now on. */
const POISON = `
  const write = GPUQueue.prototype.writeBuffer;
  GPUQueue.prototype.writeBuffer = function (buffer, offset, ...rest) {
    write.call(this, buffer, offset, ...rest);
    for (const other of self.large) write.call(this, other, 0, new Float32Array(other.size / 4).fill(NaN));
  }`;
const KEEP_LARGE = `
  self.large = [];
  const make = GPUDevice.prototype.createBuffer;
  GPUDevice.prototype.createBuffer = function (options) {
    const buffer = make.call(this, options);
    if (options.usage & GPUBufferUsage.STORAGE && options.size > 60_000 && options.size < 1e6) self.large.push(buffer);
    return buffer;
  };
  const { destroy } = GPUBuffer.prototype;
  GPUBuffer.prototype.destroy = function () {
    self.large = self.large.filter((buffer) => buffer !== this);
    destroy.call(this);
  };`;

for (const [fault, prelude, reason] of [
  [
    'is lost in the middle of a race',
    KEEP_DEVICE + upon('generate', 'setTimeout(() => self.device.destroy(), 5)'),
    /The GPU/,
  ],
  ['cannot allocate', upon('generate', REFUSE_BUFFERS), /The GPU/],
  ['cannot allocate, in a browser without onuncapturederror', NO_HANDLER + upon('generate', REFUSE_BUFFERS), /The GPU/],
  ['refuses a dispatch, in such a browser', NO_HANDLER + upon('generate', OVERSIZE), /The GPU failed.*exceeds/],
  ['gives NaN after its self-check', KEEP_LARGE + upon('generate', POISON), /its results were not finite/],
  ['has its worker crash', upon('generate', 'throw new RangeError("Out of memory")'), /The GPU's worker crashed/],
]) {
  test(`the CPU takes over from a GPU that ${fault}`, async (t) => {
    const { open, site, uncaught } = await visitor(t);
    site.faults.set('gpu-worker.js', prepend(prelude));
    const page = await open({ backend: 'gpu', lanes: 'f32 f32' });
    await assertGoodRace(page, 'cpu');
    assert.match(await page.locator('.note').textContent(), reason);
    await assertGoodRace(page, 'cpu');
    assert.deepEqual(uncaught, []);
  });
}

test('the CPU takes over from a GPU that has an internal error, and the driver’s words are shown', async (t) => {
  const { open, site } = await visitor(t);
  // It stands in for the browser, so it comes before our own script.
  site.faults.set(
    'worker.js',
    prepend(`if (self.name === 'gpu') { ${INTERNAL} ${upon('generate', 'self.isFailing = true')} }`),
  );
  const page = await open({ backend: 'gpu', lanes: 'f32 f32' });
  await assertGoodRace(page, 'cpu');
  assert.match(await page.locator('.note').textContent(), /The GPU failed: The shader compiler gave up\./);
});

test('a device with only the default limits gives the reference tokens', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('gpu-worker.js', prepend(`self.limits = 'default'; ${KEEP_DEVICE}`));
  const page = await open({ backend: 'gpu' });
  await assertGoodRace(page, 'gpu');
  const limits = () =>
    ['maxStorageBufferBindingSize', 'maxComputeWorkgroupStorageSize', 'maxStorageBuffersPerShaderStage'].map(
      (name) => self.device.limits[name],
    );
  assert.deepEqual(await page.workers()[0].evaluate(limits), [128 << 20, 16_384, 8]);
});

test('a CPU lane whose worker crashes says so, and the next race is good', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('cpu-worker.js', prepend(upon('time', 'throw new Error("crash")')));
  const page = await open({ backend: 'cpu' });
  await assert.rejects(race(page), /worker crashed/);
  site.faults.clear();
  await assertGoodRace(page);
});

test('a CPU lane that cannot allocate says so, and the next race is good', async (t) => {
  const { open, site } = await visitor(t);
  // It takes all the address space that the allocator does not have yet.
  const exhaust = `const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (...args) => { const made = await instantiate(...args); self.memory = made.instance.exports.memory; return made; };
    ${upon('load', 'self.memory.grow(65_535 - self.memory.buffer.byteLength / 65_536)')}`;
  site.faults.set('cpu-worker.js', prepend(exhaust));
  const page = await open({ backend: 'cpu' });
  await assert.rejects(race(page), /memory/);
  site.faults.clear();
  await assertGoodRace(page);
});

test('a model whose logits are NaN is named on the GPU and on the CPU, and the next race is good', async (t) => {
  const { open, own } = await visitor(t);
  // Every weight is finite, but the gated feed-forward overflows.
  cpSync(join(FIXTURES, 'tiny-llama'), own, { recursive: true });
  const weights = readFileSync(join(own, 'model.safetensors'));
  const start = 8 + Number(weights.readBigUInt64LE());
  for (const [name, { data_offsets }] of Object.entries(JSON.parse(weights.subarray(8, start)))) {
    if (/norm|mlp/.test(name))
      weights.fill(Buffer.from(Float32Array.of(8e6).buffer), start + data_offsets[0], start + data_offsets[1]);
  }
  writeFileSync(join(own, 'model.safetensors'), weights);
  const page = await open({ model: 'test/own', backend: 'gpu', lanes: 'f32 f32' });
  await assert.rejects(race(page), /scores are not finite numbers/);
  await page.getByLabel('Model', { exact: true }).fill('test/tiny');
  await assertGoodRace(page, 'gpu');
});

test('a race during which the tab was hidden is marked as not fairly timed, but not one that only loaded so', async (t) => {
  const page = await (await visitor(t)).open({ backend: 'cpu' });
  const hideWhile = (words) =>
    page.evaluate((words) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector('.doing').textContent.startsWith(words)) return;
        observer.disconnect();
        for (const value of [true, false]) {
          Object.defineProperty(document, 'hidden', { value, configurable: true });
          document.dispatchEvent(new Event('visibilitychange', { bubbles: true }));
        }
      });
      observer.observe(document.body, { subtree: true, childList: true, characterData: true });
    }, words);
  for (const [words, isFair] of [
    ['Loading', true],
    ['Timing', false],
    ['Never', true],
  ]) {
    await hideWhile(words);
    assert.equal((await assertGoodRace(page)).fairlyTimed, isFair, words);
    assert.equal(await page.locator('.verdict', { hasText: 'Not fairly timed' }).count(), Number(!isFair));
  }
});

test('another model in the middle of a race ends it, and its workers', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set(
    'cpu-worker.js',
    prepend(upon('time', 'for (const end = performance.now() + 500; performance.now() < end; );')),
  );
  const page = await open({ backend: 'cpu', model: 'test/llama' });
  await press(page, 'Race');
  await page.getByText('Timing each lane').waitFor();
  site.faults.clear();
  await page.getByLabel('Model', { exact: true }).fill('test/tiny');
  await page.keyboard.press('Tab');
  await until(() => page.workers().length === 0);
  await page.locator('#board').getByText('Changed since: the model or lanes.').waitFor();
  await press(page, 'Race');
  assert.equal((await result(page)).lanes[0].model, 'test/tiny');
});
