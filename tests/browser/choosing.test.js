// Which backend `auto` takes, and what the verdict says of a GPU that waits on dispatches.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { until } from './host.js';
import { SLOW } from './rig/slow.js';
import { standIn } from './rig/stand-in.js';
import { press, race, result } from './rig/visit.js';
import { assertAccessible, assertGoodRace, claimSoftware, prepend, useBrowser } from './tiny.js';

const visitor = useBrowser({ webgpu: true });

/** The worker runs its trial, and then says that it wrote this many tokens a second. */
const claimPace = (rate) =>
  prepend(`
  const post = self.postMessage;
  self.postMessage = (reply, ...rest) => post(reply.paced > 0 ? { paced: ${rate} } : reply, ...rest)`);

/** A visitor with a hardware adapter, on whose device the backends have these speeds. */
async function withPaces(t, options) {
  const own = await visitor(t, options);
  await claimSoftware(own.context, false);
  const setPaces = (gpu, cpu) =>
    own.site.faults.set('gpu-worker.js', claimPace(gpu)).set('cpu-worker.js', claimPace(cpu));
  const gpuLoads = () => own.site.requests.filter(({ url }) => url.endsWith('gpu-worker.js')).length;
  return { ...own, setPaces, gpuLoads };
}

test('auto prefers the CPU to a software adapter, and says so', async (t) => {
  const { open, context } = await visitor(t);
  await claimSoftware(context, true);
  const page = await open();
  await assertGoodRace(page, 'cpu');
  assert.match(await page.locator('.note').textContent(), /only a software WebGPU adapter/);
});

test('auto takes the faster backend for all lanes, shows both figures, and measures again only when asked', async (t) => {
  const { open, site, setPaces, gpuLoads, uncaught } = await withPaces(t, { viewport: { width: 360, height: 740 } });
  setPaces(90, 240);
  const first = await open();
  await assertGoodRace(first, 'cpu');
  assert.match(
    await first.locator('.note').textContent(),
    /on the CPU, which was faster here.* 90.0 tokens.s on the GPU and 240 on the CPU/,
  );
  await until(() => first.workers().length === 2);
  assert.equal(site.downloads('model.safetensors'), 1);
  await assertAccessible(first);

  setPaces(800, 240);
  const loads = gpuLoads();
  const page = await open();
  await assertGoodRace(page, 'cpu');
  assert.equal(gpuLoads(), loads);
  await press(page, 'Measure both backends again');
  assert.deepEqual(
    (await result(page)).lanes.map((lane) => lane.backend),
    ['gpu', 'gpu'],
  );
  assert.match(
    await page.locator('.note').textContent(),
    /on the GPU, which was faster here.* 800 tokens.s on the GPU/,
  );
  await until(() => page.workers().length === 2);

  // Another model has a trial of its own.
  setPaces(90, 240);
  assert.equal((await race(await open({ model: 'test/llama' }))).lanes[0].backend, 'cpu');
  assert.deepEqual(uncaught, []);
});

test('an auto lane keeps company with a lane that has been given a backend', SLOW, async (t) => {
  const { open, setPaces } = await withPaces(t);
  for (const [backend, paces] of [
    ['gpu', [90, 240]],
    ['cpu', [800, 240]],
  ]) {
    setPaces(...paces);
    await assertGoodRace(await open({ lanes: `int8 f32@${backend}` }), backend);
  }
});

test('the GPU runs the race if the CPU fails its trial, and that is not remembered', SLOW, async (t) => {
  const { open, site } = await withPaces(t);
  site.faults.set('cpu-worker.js', prepend('throw new Error("broken")'));
  const page = await open();
  await assertGoodRace(page, 'gpu');
  assert.match(await page.locator('.note').textContent(), /could not be timed on both/);
  assert.deepEqual(await page.evaluate(() => Object.keys(localStorage).filter((key) => key.includes('contest'))), []);
});

test('lanes of the API that load together share one trial, and its winner', SLOW, async (t) => {
  for (const [backend, paces] of [
    ['cpu', [90, 240]],
    ['gpu', [800, 240]],
  ]) {
    const { open, site, setPaces } = await withPaces(t);
    setPaces(...paces);
    const page = await open();
    const found = await page.evaluate(async (hub) => {
      const { load } = await import('./embed.js');
      const lanes = await Promise.all(['int8', 'f32'].map((precision) => load({ model: 'test/tiny', hub, precision })));
      return Promise.all(
        lanes.map(async (lane) => [lane.backend, (await lane.generate({ prompt: 'A', maxTokens: 3 })).ids.length]),
      );
    }, site.hub);
    assert.deepEqual(found, [
      [backend, 3],
      [backend, 3],
    ]);
    await until(() => page.workers().length === 2);
  }
});

test('a GPU that waits on dispatches is named as the cause, and a larger model is offered', async (t) => {
  const { open, site, context } = await visitor(t);
  await claimSoftware(context, false);
  // The verdict reads these figures, which no software adapter has.
  const figures = `
    const post = self.postMessage;
    self.postMessage = (reply, ...rest) => {
      if (reply.timed) reply.timed.decodeTokensPerS = 2000;
      if (reply.probed) reply.probed.tokensPerS = 30_000;
      post(reply, ...rest);
    }`;
  site.faults.set('gpu-worker.js', prepend(`${standIn()};${figures}`));
  const page = await open({ backend: 'gpu' });
  await race(page);
  const verdict = (await page.locator('.verdict').allTextContents()).join(' ');
  assert.match(
    verdict,
    /waits on the 14 dispatches of each token and not on memory: it can read the f32 weights 30,?000 times a second/,
  );
  await page.getByRole('button', { name: /^Race SmolLM2 360M/ }).click();
  assert.equal(await page.getByLabel('Model', { exact: true }).inputValue(), 'smollm2-360m');
});
