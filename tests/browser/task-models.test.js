// Models that answer one task: the lab that makes them, their race, their report and the API.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';

import { startEndpoint } from './endpoint.js';
import { RUN, openHost, script } from './host.js';
import { cells, openLab, runLab } from './rig/lab.js';
import { FIXTURES } from './rig/paths.js';
import { drop, press, race } from './rig/visit.js';
import { assertAccessible, claimSoftware, command, useBrowser } from './tiny.js';

const BERT = join(FIXTURES, 'tiny-bert');
const LAB = { lab: 'finetune', lanes: 'test/bert:f32' };
const CUES = [
  ['still grey', '<i>calm</i>'],
  ['wind', '<b>rough</b>'],
  ['yellow coat', '<u>storm</u>'],
];

/** Invented messages that the seeded encoder can sort. */
function examples(count, first = 0) {
  const row = (_, at) => `${CUES[at % 3][0]} ${first + at},${CUES[at % 3][1]}\n`;
  return `text,label\n${Array.from({ length: count }, row).join('')}`;
}

/** Makes task.gguf in the folder with the command, and returns what that prints. */
function finetune(folder, count, flags = '--epochs 0') {
  const set = join(folder, 'set.csv');
  writeFileSync(set, examples(count));
  return command(`finetune --model ${BERT} ${flags} --json --set ${set} --out`, join(folder, 'task.gguf'));
}

const answerOf = (model, message) => command(`generate --model ${model} --json --prompt`, message);

async function saveModel(page, path) {
  const [download] = await Promise.all([page.waitForEvent('download'), page.locator('.made a').first().click()]);
  await download.saveAs(path);
  return path;
}

describe('without a GPU', () => {
  const visitor = useBrowser();

  test('the lab learns from a dropped file, answers a message, and gives the file and its code', async (t) => {
    const { site, context, own, uncaught } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
    const page = await openLab(context, site, LAB);
    await page.getByRole('textbox', { name: 'Examples' }).fill(examples(4));
    await assert.rejects(runLab(page), /at least 10 are needed/);
    await drop(page, { 'set.csv': Buffer.from(examples(90)) });
    await page.waitForFunction(() => document.querySelector('.test-set textarea').value.includes('89'));
    assert.match(await runLab(page), /^Your model has .+ only the heads have learned\.$/);
    await page.getByText('Each answer is one of 3 labels.').waitFor();

    await page.getByLabel('A message to try').fill('wind 500');
    await press(page, 'Answer');
    const shown = await page.locator('.tried bdi').textContent();
    await assertAccessible(page);

    const saved = await saveModel(page, join(own, 'saved.gguf'));
    finetune(own, 90);
    const [found, known] = [saved, join(own, 'task.gguf')].map((model) => answerOf(model, 'wind 500'));
    assert.deepEqual([shown, found.text], [known.text, known.text]);
    assert.ok(Math.abs(found.confidence - known.confidence) < 1e-3, `${found.confidence} and ${known.confidence}`);
    await press(page, 'Copy the code');
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /load\(\{ model: '\.\/task\.gguf' \}\)/);
    assert.ok(!site.requests.some(({ url }) => url.includes('gpu-worker')));
    assert.deepEqual(uncaught, []);
  });

  test('a published classifier races int8 against f32 in messages a second, with the KL over its labels', async (t) => {
    const { open, uncaught } = await visitor(t);
    const [{ text, probabilities }] = JSON.parse(readFileSync(`${BERT}.json`, 'utf8')).cases;
    const page = await open({ model: 'test/bert', prompt: text });
    const { lanes, lens } = await race(page);
    const [fast, full] = lanes.map(({ choices }) => choices.map(({ probability }) => probability));
    assert.ok(full.every((found, at) => Math.abs(found - probabilities[at]) < 1e-4));
    const kl = full.reduce((sum, known, at) => sum + known * Math.log(known / fast[at]), 0);
    assert.ok(kl > 0 && Math.abs(lens.meanKl / kl - 1) < 0.01, `${lens.meanKl} and ${kl}`);
    assert.ok(lanes.every((lane) => lane.messagesPerS > 0 && lane.decodeTokensPerS === null));
    await page.getByText('messages/s').first().waitFor();
    await page.getByText('Speed against quality').waitFor();
    assert.doesNotMatch(await page.locator('.quality').innerText(), /other tokens|at each step|Perplexity/);
    await assertAccessible(page);
    assert.deepEqual(uncaught, []);
  });

  test('the API answers as the command does, refuses a long message, and hands over an unsure one', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const endpoint = await startEndpoint(t);
    const content = '{"answer":"<u>storm</u>"}';
    endpoint.answer = (response) => response.end(JSON.stringify({ choices: [{ message: { content } }] }));
    finetune(own, 90);
    const known = answerOf(join(own, 'task.gguf'), 'wind 7');
    const page = await openHost(t, context, '');
    const found = await page.evaluate(
      async ({ api, hub, strategy }) => {
        const { load } = await import(api);
        const lane = await load({ model: 'test/own/task.gguf', hub });
        const routing = await load({ model: 'test/own/task.gguf', hub, strategy });
        return {
          refusal: await lane.generate({ prompt: 'wind '.repeat(200) }).catch(({ code, message }) => [code, message]),
          answer: await lane.generate({ prompt: 'wind 7' }),
          routed: await routing.generate({ prompt: 'wind 7' }),
        };
      },
      { api: `${site.page}api.js`, hub: site.hub, strategy: `route=big:remote@${endpoint.url};threshold=1` },
    );
    assert.match(found.refusal.join(), /^input,.+202 tokens/);
    assert.equal(found.answer.text, known.text);
    assert.ok(Math.abs(found.answer.confidence - known.confidence) < 1e-9);
    assert.deepEqual([found.routed.text, found.routed.work.handedOver], ['<u>storm</u>', 1]);
    assert.equal(endpoint.asked[0].messages.at(-1).content, 'wind 7');
    assert.deepEqual(uncaught, []);
  });

  test('a report shows what routing gives, and its reader runs only the shipped lane', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const [model, set, report] = ['task.gguf', 'test.csv', 'report.json'].map((name) => join(own, name));
    finetune(own, 90);
    writeFileSync(set, examples(12, 600));
    const flags = `eval --model ${model} --reference ${BERT} --set ${set} --json --report`;
    const [{ right }] = command(flags, report).lanes;
    const folder = `${site.hub}/test/own/resolve/main`;
    const tag = `<photo-finish report="${folder}/report.json" model="${folder}/task.gguf"></photo-finish>`;
    const page = await openHost(t, context, script(site) + tag);
    await page.getByRole('group', { name: /^What routing from/ }).waitFor();
    assert.deepEqual((await cells(page, /^1$/))[0], '100.0%');
    await assertAccessible(page, 'photo-finish');
    await press(page, RUN);
    await page.getByText('12 of 12 prompts answered').waitFor();
    assert.equal(await page.getByRole('cell', { name: `${right} of 12`, exact: true }).count(), 2);
    assert.ok(!site.requests.some(({ url }) => url.includes('safetensors')));
    assert.deepEqual(uncaught, []);
  });
});

describe('on WebGPU', () => {
  const visitor = useBrowser({ webgpu: true });

  test('a small file runs on the CPU with no trial, and on the GPU if it is told to', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    await claimSoftware(context, false);
    finetune(own, 90);
    const page = await openHost(t, context, '');
    const ask = (backend) =>
      page.evaluate(
        async ({ api, ...options }) => {
          const lane = await (await import(api)).load({ model: 'test/own/task.gguf', ...options });
          return { backend: lane.backend, ...(await lane.generate({ prompt: 'wind 7' })) };
        },
        { api: `${site.page}api.js`, hub: site.hub, backend },
      );
    const usual = await ask('auto');
    assert.ok(!site.requests.some(({ url }) => url.includes('gpu-worker')));
    const told = await ask('gpu');
    assert.deepEqual([usual.backend, told.backend, told.text], ['cpu', 'gpu', usual.text]);
    assert.ok(Math.abs(told.confidence - usual.confidence) < 1e-2);
    assert.deepEqual(uncaught, []);
  });

  test('after the heads, the lab trains all layers as the command does', async (t) => {
    const { site, context, own, uncaught } = await visitor(t);
    const page = await openLab(context, site, { ...LAB, backend: 'gpu', set: examples(12) });
    assert.doesNotMatch(await runLab(page), /only the heads|has ended here/);
    await page.getByRole('rowheader', { name: 'Fully trained' }).waitFor();
    const saved = await saveModel(page, join(own, 'saved.gguf'));
    finetune(own, 12, '--seed 0');
    const [found, known] = [saved, join(own, 'task.gguf')].map((model) => answerOf(model, 'wind 500').confidence);
    assert.ok(Math.abs(found - known) < 0.02, `${found} and ${known}`);
    assert.deepEqual(uncaught, []);
  });
});
