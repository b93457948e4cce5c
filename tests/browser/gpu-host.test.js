// What the GPU worker asks of WebGPU, and when: its queue, its shaders and its tuning.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { FIXTURES } from './rig/paths.js';
import { SLOW } from './rig/slow.js';
import { standIn } from './rig/stand-in.js';
import { press, race } from './rig/visit.js';
import { completions, editShaders, prepend, upon, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });

/** Notes the calls that reach WebGPU, in a list for each request. */
const TALLY = `
  self.requests = [{ kind: 'start', calls: [] }];
  const note = (call) => self.requests.at(-1).calls.push(call);
  for (const [kind, name] of [[GPUQueue, 'submit'], [GPUComputePassEncoder, 'dispatchWorkgroups'], [GPUDevice, 'createShaderModule'], [GPUDevice, 'createComputePipeline']]) {
    const call = kind.prototype[name];
    kind.prototype[name] = function (...args) {
      if (args[0].length !== 0) note(name);
      return call.apply(this, args);
    };
  }
  const map = GPUBuffer.prototype.mapAsync;
  GPUBuffer.prototype.mapAsync = async function (...args) {
    note('read');
    await map.apply(this, args);
    note('arrive');
  };
  self.addEventListener('message', ({ data }) => self.requests.push({ kind: typeof data === 'string' ? data : Object.keys(data)[0], calls: [] }));`;
const COMPILES = ['createShaderModule', 'createComputePipeline'];

/** Each request of these kinds that a worker has had, as its calls. */
const callsOf = async (worker, ...kinds) =>
  (await worker.evaluate(() => self.requests)).filter(({ kind }) => kinds.includes(kind)).map(({ calls }) => calls);
const count = (calls, ...names) => calls.filter((call) => names.includes(call)).length;

for (const [model, folder, dispatches] of [
  ['test/tiny', 'tiny-gpt2', (config) => 5 * config.n_layer + 4],
  ['test/llama', 'tiny-llama', (config) => 6 * config.num_hidden_layers + 4],
]) {
  test(`a token of ${folder} takes at most 6 dispatches a layer, 4 more and two submits, and waits for no readback`, async (t) => {
    const { open, site } = await visitor(t);
    site.faults.set('gpu-worker.js', prepend(TALLY));
    const page = await open({ model, backend: 'gpu', prompt: 'Once', lanes: 'int8 int8' });
    assert.deepEqual(
      (await race(page)).lanes.map(({ backend, tokens }) => [backend, tokens]),
      [
        ['gpu', 32],
        ['gpu', 32],
      ],
    );
    const perToken = dispatches(JSON.parse(readFileSync(join(FIXTURES, folder, 'config.json'), 'utf8')));
    for (const worker of page.workers()) {
      const [all] = await callsOf(worker, 'generate');
      const start = all.flatMap((call, index) => (call === 'dispatchWorkgroups' ? [index] : [])).at(-31 * perToken);
      // The dispatches of the other 31 tokens begin right after the first has arrived.
      assert.equal(all[start - 1], 'arrive');
      const calls = all.slice(start);
      // A GPU as slow as a software adapter gets each token, and its readback, on its own.
      assert.ok(count(calls, 'submit') <= 2 * 31, `${count(calls, 'submit')} submits`);
      // When tokens arrive, later ones are already on their way.
      assert.ok(count(calls.slice(0, calls.indexOf('arrive')), 'read') >= 2);
    }
  });
}

test('no shader is compiled once a lane has loaded, whatever the prompt, the settings and the job', SLOW, async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('gpu-worker.js', prepend(TALLY));
  const page = await open({
    model: 'test/llama',
    backend: 'gpu',
    lanes: 'int8;draft=lookup int4;batch=2 f32',
    temperature: '1',
    'max-tokens': '4',
  });
  for (const words of [5, 70]) {
    await page.getByLabel('Prompt', { exact: true }).fill('a '.repeat(words));
    assert.equal((await race(page)).lanes[0].backend, 'gpu');
  }
  for (const worker of page.workers()) {
    const requests = await worker.evaluate(() => self.requests);
    assert.ok(requests.some(({ kind }) => kind === 'time'));
    assert.deepEqual(
      requests.filter(({ calls }) => count(calls, ...COMPILES)).map(({ kind }) => kind),
      ['load'],
    );
  }
});

test('Stop ends a long prompt before most of it has been queued', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('gpu-worker.js', prepend(`${TALLY};${standIn({ dispatchMs: 150 })}`));
  const page = await open({ backend: 'gpu', lanes: 'f32 f32', prompt: 'a '.repeat(200) });
  await press(page, 'Race');
  await page.getByText('Racing side by side').waitFor();
  await press(page, 'Stop');
  await page.getByText('Stopped').first().waitFor();
  const queued = count((await callsOf(page.workers()[0], 'generate', 'stop')).flat(), 'dispatchWorkgroups');
  // The whole prompt is four passes of at least 11.
  assert.ok(queued > 0 && queued < 30, `${queued} dispatches`);
});

/** Gives the tunings that are stored, after replacing each with `digits` if there are any. */
const tunings = (page, digits) =>
  page.evaluate(async (digits) => {
    const cache = await caches.open('photofinish/tunings/v1');
    const keys = await cache.keys();
    for (const key of digits ? keys : []) await cache.put(key, new Response(digits));
    return Promise.all(keys.map(async (key) => (await cache.match(key)).text()));
  }, digits);

/** A software adapter is tuned only when it is told to. */
const FORCE = upon('tune', 'data.tune.forced = true');

test('the kernels are timed once, and a stored choice is taken if it gives the right answers', SLOW, async (t) => {
  const { open, site } = await visitor(t);
  const page = await open();
  /** Loads a lane, checks its tokens, and returns the calls that its tuning made. */
  const load = async (prelude = '') => {
    site.faults.set('gpu-worker.js', prepend(`${TALLY};${prelude}`));
    const [backend, ids] = await page.evaluate(
      async ({ hub, prompt }) => {
        const lane = await (
          await import('./embed.js')
        ).load({ model: 'test/tiny', hub, precision: 'f32', backend: 'gpu' });
        return [lane.backend, (await lane.generate({ prompt, maxTokens: 32 })).ids];
      },
      { hub: site.hub, prompt: completions[0].prompt },
    );
    assert.deepEqual([backend, ids], ['gpu', completions[0].ids]);
    const worker = page.workers().at(-1);
    assert.equal(count((await callsOf(worker, 'generate')).flat(), ...COMPILES), 0);
    return (await callsOf(worker, 'tune')).flat();
  };
  const timing = await load(FORCE);
  assert.match((await tunings(page)).join(), /^\d{9}$/);

  // Between them, these have every variant but the first.
  for (const digits of ['123451110', '543212201', '678673311']) {
    await tunings(page, digits);
    const calls = await load();
    assert.ok(count(calls, ...COMPILES) > 0 && count(calls, ...COMPILES) < count(timing, ...COMPILES), digits);
    assert.deepEqual(await tunings(page), [digits]);
  }
  await tunings(page, '444440000');
  await load(editShaders('const ROWS: u32 = 4u', 'const ROWS: u32 = 3u'));
  await tunings(page, '<b>');
  assert.equal(count(await load(), 'dispatchWorkgroups'), 0);
});

test('a second answer makes new bind groups only for its own cache and sampler', async (t) => {
  const { open, site } = await visitor(t);
  const counting = `const { createBindGroup } = GPUDevice.prototype;
    GPUDevice.prototype.createBindGroup = function (descriptor) {
      self.groups++;
      return createBindGroup.call(this, descriptor);
    };
    ${upon('generate', 'self.groups = 0')}`;
  site.faults.set('worker.js', prepend(counting));
  const page = await open();
  const { ids } = await page.evaluate(
    async ({ hub, prompt }) => {
      const lane = await (await import('./api.js')).load({ model: 'test/tiny', hub, precision: 'f32', backend: 'gpu' });
      await lane.generate({ prompt: `So ${prompt}`, maxTokens: 32 });
      return lane.generate({ prompt, maxTokens: 32 });
    },
    { hub: site.hub, prompt: completions[0].prompt },
  );
  assert.deepEqual(ids, completions[0].ids);
  const groups = await page.workers()[0].evaluate(() => self.groups);
  assert.ok(groups > 0 && groups < 15, `${groups} bind groups`);
});

test('a buffer that is outgrown or done with is destroyed', async (t) => {
  const { open, site } = await visitor(t);
  const counting = `self.live = new Set();
    const { createBuffer } = GPUDevice.prototype, { destroy } = GPUBuffer.prototype;
    GPUDevice.prototype.createBuffer = function (options) {
      const buffer = createBuffer.call(this, options);
      if (options.usage & GPUBufferUsage.STORAGE && options.size > 1000) self.live.add(buffer);
      return buffer;
    };
    GPUBuffer.prototype.destroy = function () {
      self.live.delete(this);
      destroy.call(this);
    }`;
  site.faults.set('gpu-worker.js', prepend(counting));
  const page = await open();
  await page.evaluate(async (hub) => {
    window.lane = await (
      await import('./api.js')
    ).load({ model: 'test/llama', hub, backend: 'gpu', strategy: 'batch=3' });
  }, site.hub);
  const counts = [];
  for (const words of [1, 70, 2]) {
    await page.evaluate((words) => window.lane.generate({ prompt: `${words} a`.repeat(words), maxTokens: 2 }), words);
    counts.push(await page.workers()[0].evaluate(() => self.live.size));
  }
  assert.deepEqual(counts, Array(3).fill(counts[0]));
});

test('a batch, and a prompt of several hundred tokens, each take one pass', async (t) => {
  const { open, site } = await visitor(t);
  const noting = `const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
    GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...counts) {
      self.grids?.push(counts);
      dispatchWorkgroups.apply(this, counts);
    };
    ${upon('generate', 'self.grids = []')}`;
  site.faults.set('gpu-worker.js', prepend(`${standIn()};${noting}`));
  const page = await open();
  const gridsOf = async (strategy, prompt) => {
    await page.evaluate(
      async ([hub, strategy, prompt]) => {
        const lane = await (await import('./api.js')).load({ model: 'test/tiny', hub, backend: 'gpu', strategy });
        await lane.generate({ prompt, maxTokens: 2 });
      },
      [site.hub, strategy, prompt],
    );
    return page
      .workers()
      .at(-1)
      .evaluate(() => self.grids);
  };
  // The embedding has a workgroup for each token of its pass.
  assert.deepEqual((await gridsOf('', 'é'.repeat(120)))[0], [1, 240, 1]);
  // The stand-in would write the end token at once.
  site.faults.set('gpu-worker.js', prepend(noting));
  const batch = await gridsOf('batch=8', 'é');
  const shared = batch.slice(batch.findIndex(([, tokens]) => tokens === 8));
  // Only the embedding and the norms have that. A matrix has many workgroups for its rows, which all tokens share.
  assert.ok(shared.length > 10 && shared.every(([rows, tokens]) => rows === 1 || tokens === 1), `${shared.join(' ')}`);
});
