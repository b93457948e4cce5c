// The two labs that estimate: where their inputs come from, and how typed ones are read.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { openHost, script, tag } from './host.js';
import { cells, openLab, runLab } from './rig/lab.js';
import { FIXTURES } from './rig/paths.js';
import { race, result } from './rig/visit.js';
import { assertAccessible, useBrowser } from './tiny.js';

const visitor = useBrowser();
const value = async (page, label) => Number(await page.getByLabel(label).inputValue());
const verdict = (page) => page.locator('.verdict').textContent();
async function fill(page, fields) {
  for (const [label, text] of Object.entries(fields)) await page.getByLabel(label).fill(text);
}

test('the estimates are filled in from the last race, say so, and follow their inputs', async (t) => {
  const { site, context, open, uncaught } = await visitor(t);
  const { lanes } = await race(await open());
  const [fast] = lanes.toSorted((one, other) => other.decodeTokensPerS - one.decodeTokensPerS);
  const page = await openLab(context, site, { lab: 'worth-it' });
  assert.equal(await value(page, 'Tokens/s, fast'), Number(fast.decodeTokensPerS.toPrecision(4)));
  await page.getByText(`From your last fair race: test/tiny ${fast.precision}`).first().waitFor();
  await fill(page, {
    'Tokens/s, fast': '100',
    'First token, ms, fast': '50',
    'Right steps, %, fast': '1,0',
    'Right steps, %, slow': '80 %',
  });
  assert.equal((await cells(page, 'Whole chain right'))[1], '10.7%');
  assert.equal((await cells(page, 'Tokens within 450 ms'))[0], '41');
  assert.match(await verdict(page), /^Estimate The fast lane is not worth it/);
  await fill(page, { 'Steps in the chain': '<b>' });
  await page.getByText('must be a number from 1 to 1000, not “<b>”').waitFor();
  await fill(page, { 'Steps in the chain': '2' });
  await runLab(page);
  assert.deepEqual([await value(page, 'Tokens/s, fast'), await page.getByText('Measured just now').count()], [100, 2]);
  await assertAccessible(page);

  await page.getByRole('link', { name: 'The memory wall' }).click();
  await page.getByText('In your last fair race, test/tiny f32 read').waitFor();
  assert.deepEqual((await cells(page, 'Cerebras')).slice(-3), ['19.8B', '4', '150,000']);
  await page.getByRole('button', { name: 'Mixtral' }).click();
  await fill(page, { 'Bits for each': '8' });
  assert.deepEqual((await cells(page, 'Cerebras')).slice(-3), ['39.6B', '2', '1,620,000']);
  assert.match(
    await runLab(page),
    /^Estimate (At most [\d.]+× as fast as now|No faster than it goes already)\. This device reads [\d.]+ .B\/s, and test\/tiny f32 decodes .+ that allows/,
  );
  assert.equal(await page.locator('.bars line').count(), 2);
  await assertAccessible(page);
  assert.deepEqual(uncaught, []);
});

test('accuracy goes with the lane, from the last fair race, and not to another model', async (t) => {
  const { site, context } = await visitor(t);
  const saved = JSON.parse(readFileSync(join(FIXTURES, 'race-v1.json'), 'utf8'));
  const [rounded, whole] = saved.report.lanes.map((lane) => ({ ...lane, weightBytes: 1000 }));
  rounded.decodeTokensPerS = 10;
  whole.decodeTokensPerS = 20;
  rounded.lens.top1Agreement = 63 / 64;
  const history = [true, false].map((fairlyTimed, day) => {
    const recordedAt = `2001-01-1${day}T00:00:00.000Z`;
    const lanes = fairlyTimed ? [rounded, whole] : [whole, whole];
    const race = { ...saved, recordedAt, report: { ...saved.report, lanes, fairlyTimed } };
    return [`photofinish/v1/race/${recordedAt}`, JSON.stringify(race)];
  });
  const page = await openLab(context, site, { lab: 'worth-it', model: 'test/llama' });
  assert.match(await verdict(page), /^Estimate This is only an example, on stock speeds/);
  await page.evaluate((entries) => Object.assign(localStorage, Object.fromEntries(entries)), history);
  await page.reload();
  const inputs = () => Promise.all(['Right steps, %, fast', 'Right steps, %, slow'].map((label) => value(page, label)));
  assert.deepEqual([await inputs(), await value(page, 'Tokens/s, slow')], [[80, 78.75], 10]);
  await page.getByText('98.4% of same top tokens').waitFor();
  await runLab(page);
  assert.deepEqual((await inputs()).sort(), [76, 80]);
});

test('a number is read as people type it, is shown as it was read, and sits by the verdict on a phone', async (t) => {
  const { site, context } = await visitor(t, { viewport: { width: 360, height: 700 } });
  const page = await openLab(context, site, { lab: 'worth-it', inputs: 'slow-rate=40;speed=1' });
  await page.getByText('There is no input called “speed”').waitFor();
  const verdicts = [];
  for (const text of ['1000', '1,000', '1 000', '1k']) {
    await fill(page, { 'Tokens/s, fast': text });
    await page.getByText('Read as 1000').waitFor();
    verdicts.push(await verdict(page));
  }
  assert.match([...new Set(verdicts)].join('|'), /^Estimate The fast lane is worth it[^|]+$/);
  await fill(page, { 'Tokens/s, fast': '40', 'First token, ms, fast': '80', 'Right steps, %, fast': '80' });
  assert.match(await verdict(page), /It is a tie/);
  await fill(page, { 'Voice budget': '300', 'Steps in the chain': '1,000' });
  assert.match(await verdict(page), /Neither lane reaches a correct result within a year/);
  for (const part of [page.locator('.verdict'), page.getByLabel('Steps in the chain')]) {
    const { y, height } = await part.boundingBox();
    assert.ok(y >= 0 && y + height <= 700, `${y}`);
  }
  assert.match(await page.getByLabel('Embed code').inputValue(), /inputs="fast-rate=40;.*steps=1,000;voice=300"/);
});

test('an estimate in someone’s docs starts from the race of a widget beside it', async (t) => {
  const { site, context } = await visitor(t);
  const page = await openHost(t, context, `${script(site)}<photo-finish lab="memory-wall"></photo-finish>${tag(site)}`);
  await page.getByText('Measure this device to see').waitFor();
  await page.getByRole('button', { name: 'Run on my device' }).click();
  await result(page);
  await page.getByText('In your last fair race, test/tiny f32 read').waitFor();
});
