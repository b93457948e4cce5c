// The page when it is cross-origin isolated, and the benchmark of this device.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { DIST, ROOT } from './rig/paths.js';
import { ISOLATION } from './rig/site.js';
import { press, race } from './rig/visit.js';
import { assertGoodRace, assertRotaryModelsRace, completions, prepend, upon, useBrowser } from './tiny.js';

const visitor = useBrowser();

async function isolatedVisitor(t, contextOptions) {
  const found = await visitor(t, contextOptions, { isolated: true });
  await found.context.addInitScript(() => Object.defineProperty(navigator, 'hardwareConcurrency', { value: 4 }));
  return found;
}

const processor = (page) => page.locator('.backend dd').first().textContent();

test('trunk serve sends the headers that these tests send', () => {
  const settings = readFileSync(join(ROOT, 'Trunk.toml'), 'utf8');
  for (const [name, value] of Object.entries(ISOLATION)) assert.ok(settings.includes(`"${name}" = "${value}"`));
});

test('an isolated page uses threads and any other one thread, each says so, and the answers are the same', async (t) => {
  const outcomes = [];
  for (const [{ open, uncaught }, threads, words, reason] of [
    [await isolatedVisitor(t), 4, '4 threads', 'This page is cross-origin isolated'],
    [await visitor(t), 1, '1 thread', 'This page is not cross-origin isolated'],
  ]) {
    const page = await open({ preset: 'ladder', temperature: '1' });
    const { lanes } = await race(page);
    assert.deepEqual(
      lanes.map((lane) => lane.threads),
      Array(4).fill(threads),
    );
    assert.equal(await processor(page), `CPU · WebAssembly SIMD, ${words}`);
    await page.getByText(reason).waitFor();
    assert.deepEqual(uncaught, []);
    outcomes.push(lanes.map(({ ids, lens }) => ({ ids, lens })));
  }
  assert.deepEqual(outcomes[0], outcomes[1]);
});

test('on threads, both families give the reference tokens, and helpers end with their lane', async (t) => {
  const { open } = await isolatedVisitor(t);
  await assertRotaryModelsRace(open, 'cpu');
  const page = await open();
  await assertGoodRace(page);
  await assertGoodRace(page);
  assert.equal(page.workers().length, 8);
  const ended = Promise.all(page.workers().map((worker) => new Promise((resolve) => worker.once('close', resolve))));
  await page.locator('#model').fill('test/llama');
  await race(page);
  await ended;
});

/** The export through which the module's own script allocates. */
const [, MALLOC] = /passStringToWasm0\(\w+, wasm\.(\w+)/.exec(readFileSync(join(DIST, 'threads-worker.js'), 'utf8'));

/** Changes the script of the thread pool. The lane's own thread dawdles, so a helper is sure to get a piece. */
const editPool = (from, to) => (response, path) => {
  const script = readFileSync(path, 'utf8');
  assert.ok(script.includes(from));
  response.end(
    script.replace(from, to).replace('exports.run_piece(', 'if (lead) Atomics.wait(queue, HAS_FAILED, 0, 20); $&'),
  );
};

for (const [fault, from, to] of [
  ['traps', 'exports.run_piece(', `if (!lead) throw new Error('trap'); $&`],
  ['allocates', 'exports.run_piece(', `if (!lead) exports.${MALLOC}(8, 1); $&`],
  ['goes deep into its stack', 'value = stack + bytes;', 'value = stack + (bytes / 8) * 7 + 4 * CANARY_WORDS;'],
  [
    'sets the statics up again',
    'helper.postMessage(threads++);',
    '$& new Uint32Array(memory.buffer, probe, 1)[0] = 1;',
  ],
]) {
  test(`a helper that ${fault} fails the race, and the next race is good`, async (t) => {
    const { open, site } = await isolatedVisitor(t);
    site.faults.set('thread-pool.js', editPool(from, to));
    const page = await open();
    await assert.rejects(race(page), /worker crashed, or ran out of memory/);
    site.faults.clear();
    await assertGoodRace(page);
  });
}

/** From the request of this kind on, the shared memory cannot grow, and the allocator has none of it to spare. */
const stopGrowth = (kind) => `const Memory = WebAssembly.Memory, MOST = 600;
  WebAssembly.Memory = function (limits) { return (self.memory = new Memory({ ...limits, maximum: MOST })); };
  ${upon(kind, 'self.memory.grow(MOST - self.memory.buffer.byteLength / 65_536)')}`;

test('where a shared memory cannot grow, the JavaScript API loads its lane on one thread', async (t) => {
  const { open, site } = await isolatedVisitor(t);
  site.faults.set('threads-worker.js', prepend(stopGrowth('open')));
  const answer = await (
    await open()
  ).evaluate(
    async (options) => {
      const lane = await (await import('./embed.js')).load(options);
      return lane.generate(options);
    },
    {
      model: 'test/tiny',
      hub: site.hub,
      precision: 'f32',
      backend: 'cpu',
      prompt: completions[0].prompt,
      maxTokens: 32,
    },
  );
  assert.deepEqual([answer.ids, site.downloads('cpu-worker.js')], [completions[0].ids, 1]);
});

for (const [fault, file, prelude] of [
  [
    'refuses a shared memory',
    'threads-worker.js',
    'WebAssembly.Memory = function () { throw new RangeError("no room"); }',
  ],
  ['lets a shared memory grow no further', 'threads-worker.js', stopGrowth('open')],
  ['cannot start a helper', 'worker.js', 'if (self.name === "helper") throw new Error("blocked")'],
]) {
  test(`a browser that ${fault} races on one thread, and says so`, async (t) => {
    const { open, site } = await isolatedVisitor(t);
    site.faults.set(file, prepend(prelude));
    const page = await open();
    assert.equal((await assertGoodRace(page)).lanes[0].threads, 1);
    assert.match(await processor(page), /, 1 thread$/);
  });
}

test('the benchmark times each lane on one thread and on all, and is copied as Markdown', async (t) => {
  const { open } = await isolatedVisitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await open({ prompt: '' });
  await press(page, 'Benchmark this device');
  await page.locator('.benchmark tbody tr').first().waitFor();
  await page.locator('.benchmark progress').waitFor({ state: 'detached', timeout: 300_000 });
  await press(page, 'Copy as Markdown');
  await page.getByText('Copied.').waitFor();
  const text = await page.evaluate(() => navigator.clipboard.readText());
  assert.match(text, /^Photofinish in Mozilla.*4 threads\..*\n\n\| Lane \|/);

  const rows = text
    .split('\n')
    .filter((line) => line.startsWith('| test/'))
    .map((line) => line.slice(2, -2).split(' | '));
  assert.deepEqual(rows.flat(), await page.locator('.benchmark tbody :is(th, td)').allTextContents());
  const cases = ['int8', 'f32'].flatMap((precision) =>
    ['1,16', '1,128', '4,16', '4,128'].map((rest) => `test/tiny ${precision},${rest} + 128`),
  );
  assert.deepEqual(
    rows.map((cells) => cells.slice(0, 3).join()),
    cases,
  );
  for (const cell of rows.flatMap((cells) => cells.slice(3))) assert.match(cell, /^[\d.]+%? \([\d.]+ to [\d.]+\)$/);
});

test('a stopped benchmark keeps its runs, and is saved as a file where it cannot be copied', async (t) => {
  const page = await (await visitor(t)).open();
  await page.evaluate(() => Object.defineProperty(navigator, 'clipboard', { value: undefined }));
  await press(page, 'Benchmark this device');
  await page
    .locator('.benchmark')
    .getByText(/^[1-9]\d* of 12$/)
    .waitFor();
  await page.keyboard.press('Escape');
  await page.locator('.benchmark').getByText('Stopped.').waitFor();
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Copy as Markdown')]);
  assert.match(readFileSync(await download.path(), 'utf8'), /\| test\/tiny int8 \| 1 \| 16 \+ 128 \| \d/);
  await assertGoodRace(page);
});
