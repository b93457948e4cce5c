// The labs that make a model, on the seeded models.

import assert from 'node:assert/strict';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';

import { openHost, script, until } from './host.js';
import { openLab, runLab } from './rig/lab.js';
import { FIXTURES, TINY, photofinish } from './rig/paths.js';
import { SLOW } from './rig/slow.js';
import { press, race } from './rig/visit.js';
import { assertAccessible, command, prepend, useBrowser } from './tiny.js';

const STORY = join(FIXTURES, 'story.txt');

/** Saves each file that is on offer, and returns the first one's path. */
async function save(page, folder) {
  mkdirSync(folder, { recursive: true });
  const paths = [];
  for (const link of await page.locator('.made a').all()) {
    const [download] = await Promise.all([page.waitForEvent('download'), link.click()]);
    paths.push(join(folder, download.suggestedFilename()));
    await download.saveAs(paths.at(-1));
  }
  return paths[0];
}

/** Presses the button that races what was made, and returns the report. */
async function raceIt(page) {
  const result = page.evaluate(
    () => new Promise((resolve) => document.addEventListener('result', ({ detail }) => resolve(detail))),
  );
  await press(page, 'Race it against the original');
  return result;
}

const kl = (model, fast, reference = 'TINY') =>
  command(`compare --model ${model} --reference ${reference} --fast ${fast} --json --text`, STORY).mean_kl;

describe('without a GPU', () => {
  const visitor = useBrowser();

  test('the best file for a size is charted, saved and raced, and another size is not measured anew', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const page = await openLab(context, site, { model: 'test/tiny', lab: 'best-file', inputs: 'mb=0.01' });
    await assert.rejects(runLab(page), /The smallest has 0\.1\d+ MB/);
    await page.getByLabel('Size, MB').fill('');
    const [, ours, theirs] = /has a mean KL of ([\d.]+) from f32.+ int4 has ([\d.]+)\.$/.exec(await runLab(page));
    assert.ok(Number(ours) < Number(theirs), `${ours} and ${theirs}`);
    const labels = (await page.locator('.scatter .label').allTextContents()).sort();
    assert.deepEqual(labels, ['int4', 'int5', 'int6', 'int8', 'mxfp4', 'this file']);
    await assertAccessible(page);

    const [worker] = page.workers();
    await page.getByLabel('Size, MB').fill('0,2');
    await page.getByText('Changed since: the figures above.').waitFor();
    assert.match(await runLab(page), /^This file of 0\.(19|2)\d* MB/);
    assert.deepEqual(page.workers(), [worker]);
    const file = await save(page, join(own, 'saved'));
    const known = join(own, 'known.gguf');
    assert.equal(photofinish('quantize', '--model', TINY, '--max-mb', '0.2', '--out', known).status, 0);
    const [found, wanted] = [file, known].map((one) => kl(one, 'int8'));
    assert.ok(readFileSync(file).length <= 200_000 && Math.abs(found / wanted - 1) < 0.2, `${found} and ${wanted}`);

    const { lanes, lens } = await raceIt(page);
    const models = lanes.map(({ model }) => model);
    assert.deepEqual(models, ['tiny-0.2MB.gguf', 'test/tiny']);
    assert.ok(lens.meanKl > 0 && lens.meanKl < Number(ours));
    assert.ok(!page.workers().includes(worker) && !site.requests.some(({ url }) => url.includes('gpu-worker')));
    await page.goBack();
    await page.getByText(/^This file of .+ has a mean KL/).waitFor();

    await page.reload();
    const kept = page.getByRole('list', { name: 'Made on this device' });
    await until(async () => (await kept.locator('li').count()) === 2);
    await assertAccessible(page);
    await kept.getByRole('button', { name: 'Remove' }).last().click();
    await until(async () => (await kept.locator('li').count()) === 1);
    await press(page, 'Open tiny-0.2MB.gguf');
    assert.deepEqual((await race(page)).lanes[0].ids, lanes[0].ids);
    assert.deepEqual(uncaught, []);
  });

  test('its text is not the race’s prompt, and the visitor is asked before running work is lost', async (t) => {
    const { site, context } = await visitor(t);
    // It says that it has begun, and then nothing more.
    const stalling = `const post = postMessage; let hasBegun;
      self.postMessage = (reply, ...more) => hasBegun || (post(reply, ...more), (hasBegun = Array.isArray(reply)));`;
    site.faults.set('search-worker.js', prepend(stalling));
    const page = await openLab(context, site, { model: 'test/tiny', lab: 'best-file' });
    await page.getByLabel('Use my own text').check();
    await page.getByLabel('A few pages of text').fill(readFileSync(STORY, 'utf8'));
    await page.locator('.offer button').click();
    await page.getByText('Making it on this device').waitFor();
    const answering = async (answer, act) => {
      const asked = page.waitForEvent('dialog').then((dialog) => dialog[answer]().then(() => dialog.type()));
      act();
      return asked;
    };
    const leave = () => page.getByRole('link', { name: 'Back to the race' }).click();
    assert.equal(await answering('dismiss', leave), 'confirm');
    assert.equal(await answering('dismiss', () => page.evaluate(() => location.reload())), 'beforeunload');
    assert.ok(await page.getByText('Making it on this device').isVisible());
    await answering('accept', leave);
    assert.equal(await page.locator('#prompt').inputValue(), 'It was the last race of the season, and');
  });

  test('the student is the command’s untrained start, and the command for the rest is given', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const page = await openLab(context, site, { model: 'test/experts', lab: 'distill', inputs: 'train-seed=7' });
    await assert.rejects(runLab(page), /only dense models can be trained/);
    assert.ok(!site.requests.some(({ method, url }) => method === 'GET' && url.includes('safetensors')));
    await page.getByLabel('Model', { exact: true }).fill('test/gemma');
    await page.getByLabel('Layers').fill('3');
    await assert.rejects(runLab(page), /from 1 to 2, and not 3/);
    await page.getByLabel('Layers').fill('2');
    assert.match(
      await runLab(page),
      /^The student has 2 of the teacher’s 3 layers, namely 1-2\. It is untrained, and its mean KL from the teacher is [\d.]+\. The browser/,
    );
    const flags = '--layers 2 --out student --seed 7';
    assert.equal(await page.locator('.command').textContent(), `photofinish distill --model test/gemma ${flags}`);
    await assertAccessible(page);

    const file = await save(page, join(own, 'saved'));
    command(
      `distill --model ${join(FIXTURES, 'tiny-gemma3_text')} --layers 2 --tokens 0 --json --out`,
      join(own, 'known'),
    );
    assert.ok(readFileSync(file).equals(readFileSync(join(own, 'known/model.safetensors'))));
    assert.ok((await raceIt(page)).lens.meanKl > 0);
    assert.deepEqual(uncaught, []);
  });

  test('in a widget on another origin, Stop ends the worker, and the next run is good', async (t) => {
    const { site, context, uncaught } = await visitor(t);
    const tag = `<photo-finish lab="best-file" model="test/tiny" hub="${site.hub}"></photo-finish>`;
    const page = await openHost(t, context, `${script(site)}${tag}`);
    await press(page, 'Make the file');
    await page.locator('.doing-now', { hasText: /\w/ }).waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    await until(() => page.workers().length === 0);
    assert.match(await runLab(page), /^This file of/);
    assert.deepEqual(uncaught, []);
  });
});

describe('on WebGPU', () => {
  const visitor = useBrowser({ webgpu: true });

  test('a GPU that fails leaves the untrained start, and the command for the rest', async (t) => {
    const { site, context, uncaught } = await visitor(t);
    site.faults.set(
      'gpu-worker.js',
      prepend('GPUAdapter.prototype.requestDevice = () => Promise.reject(new Error("busy"))'),
    );
    const page = await openLab(context, site, { model: 'test/tiny', lab: 'distill', backend: 'gpu' });
    assert.match(await runLab(page), /It is untrained, and .+ is [\d.]+\. The GPU failed: .+ has ended here\.$/);
    assert.match(await page.locator('.command').textContent(), /^photofinish distill --model test\/tiny /);
    assert.deepEqual(uncaught, []);
  });

  test('one step of training gives the command’s student', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const query = { model: 'test/tiny', lab: 'distill', backend: 'gpu', prompt: readFileSync(STORY, 'utf8') };
    const verdict = await runLab(await openLab(context, site, { ...query, inputs: 'train-tokens=1' }));
    const [, learned, start] =
      /After [\d,]+ tokens.+ is ([\d.]+)\. .+ was ([\d.]+)\.$/.exec(verdict) ?? assert.fail(verdict);
    const { curve } = command(
      `distill --model TINY --layers 1 --tokens 1 --json --text ${STORY} --out`,
      join(own, 'known'),
    );
    assert.deepEqual(
      [start, learned],
      curve.map(({ mean_kl }) => mean_kl.toPrecision(2)),
    );
    assert.deepEqual(uncaught, []);
  });

  test('a student learns as in the command, and Stop keeps the best so far', SLOW, async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const query = { model: 'test/tiny', lab: 'distill', backend: 'gpu', prompt: readFileSync(STORY, 'utf8') };
    const page = await openLab(context, site, { ...query, inputs: 'train-tokens=4000' });
    await press(page, 'Make a student');
    // A software adapter takes long to compile burn's kernels.
    await page.getByText(/^So far.+After [\d,]+ tokens/).waitFor({ timeout: 600_000 });
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    const verdict = await page.locator('.verdict').textContent();
    const [tokens, best, start] = /After ([\d,]+) tokens.+ is ([\d.]+)\. .+ was ([\d.]+)\.$/.exec(verdict).slice(1);
    await assertAccessible(page);

    const { curve } = command(
      `distill --model TINY --layers 1 --tokens 4000 --json --text ${STORY} --out`,
      join(own, 'known'),
    );
    const known = [curve.find((point) => point.tokens === Number(tokens.replace(',', ''))), curve[0]];
    assert.deepEqual(
      [best, start],
      known.map(({ mean_kl }) => mean_kl.toPrecision(2)),
    );
    await save(page, join(own, 'saved'));
    command('distill --model TINY --layers 1 --tokens 0 --json --out', join(own, 'dropped'));
    const [learned, dropped, trained] = ['saved', 'dropped', 'known'].map((name) => kl(join(own, name), 'f32'));
    assert.ok(trained < learned && learned < dropped, `${trained}, ${learned} and ${dropped}`);
    assert.deepEqual(uncaught, []);
  });
});
