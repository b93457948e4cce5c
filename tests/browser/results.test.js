// A result stays until its replacement exists, says what it was run with, and is marked once the form differs.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startEndpoint } from './endpoint.js';
import { drop, press, race, result, saved, set } from './rig/visit.js';
import { assertAccessible, slowly, useBrowser } from './tiny.js';

const visitor = useBrowser();
const firstDifferent = (page) => page.locator('.scores b').first().textContent();
const verdicts = (page) => page.locator('#board .verdict').allTextContents();

test('a race says what it was run with, and outlasts an error, which goes with its cause', async (t) => {
  const page = await (await visitor(t)).open({ prompt: 'Once upon', seed: '3' });
  await race(page);
  const before = await verdicts(page);
  const line = page.locator('#board .run-with');
  const runWith = 'Run with test/tiny int8 and f32 on “Once upon”: Max tokens 32, temperature 0, seed 3.';
  assert.equal(await line.textContent(), runWith);

  await page.locator('#prompt').fill('');
  await press(page, 'Race');
  await page.getByText('The prompt is empty').waitFor();
  assert.deepEqual(await verdicts(page), before);
  await page.locator('#prompt').fill('Another');
  await page.locator('.error').waitFor({ state: 'detached' });
  assert.equal(await line.textContent(), `Changed since: the prompt.${runWith}`);
  await assertAccessible(page);
  await page.locator('#prompt').fill('Once upon');
  assert.equal(await line.textContent(), runWith);

  await set(page, { Model: 'test/absent' });
  await assert.rejects(race(page), /absent/);
  assert.deepEqual(await verdicts(page), before);
  assert.equal(JSON.parse(await saved(page, 'Save race')).report.lanes[0].model, 'test/tiny');
  await page.getByText(/on “Once upon”. Your latest race did not finish/).waitFor();
});

test('a scored text has its own figures, and the race’s lens is one click away', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'mxfp4 f32' });
  const { lens } = await race(page);
  const figures = await page.locator('.scores').textContent();
  assert.equal(await firstDifferent(page), `no. ${lens.firstDivergence + 1}`);
  await page.getByText('Score a text of your own').click();
  await page.getByLabel('Text to score').fill('A text of my own.');
  await page.getByLabel('Text to score').press('Control+Enter');
  await page.getByText('the lanes read your text').waitFor();
  assert.deepEqual([await firstDifferent(page), await page.evaluate(() => window.reports.length)], ['–', 0]);
  await press(page, 'The race’s answer');
  assert.equal(await page.locator('.scores').textContent(), figures);
});

test('test results outlast a preset, a new reference and a parse error, and are marked', async (t) => {
  const page = await (await visitor(t)).open();
  const box = page.locator('#test-set');
  const table = page.getByRole('group', { name: 'Accuracy of every lane' });
  await box.fill('prompt,expected\na,b');
  await box.press('Control+Enter');
  const before = await table.textContent();
  await press(page, 'The ladder');
  await press(page, 'Compose lanes');
  await page.getByLabel('Reference: lane 1').check();
  await page.getByText('Changed since: the model or lanes.').waitFor();
  await box.fill('prompt,expected\na,b,c');
  await press(page, 'Run the test set');
  await page.getByText('Line 2 of the test set has 3 cells').waitFor();
  await page.getByText('Changed since: the model or lanes and the test set.').waitFor();
  assert.equal(await table.textContent(), before);
  await box.fill('a');
  await page.locator('.error').waitFor({ state: 'detached' });
  assert.equal(await page.evaluate(() => window.reports.length), 0);
});

test('a saved race and its picture keep the warning that a remote speed is an estimate', async (t) => {
  const { open } = await visitor(t);
  const endpoint = await startEndpoint(t);
  const answer = endpoint.answer;
  endpoint.answer = (response) => answer(response, null);
  const page = await open({ lanes: `remote@${endpoint.url} f32` });
  await press(page, 'Race');
  await press(page, 'Send it');
  await result(page);
  const warning = await page.locator('#board .note').textContent();
  assert.match(warning, /estimate/);
  await page.evaluate(() => {
    window.drawn = [];
    CanvasRenderingContext2D.prototype.fillText = (text) => window.drawn.push(text);
  });
  await saved(page, 'Save as image');
  assert.ok((await page.evaluate(() => window.drawn.join(' '))).includes(warning));
  assert.equal(await page.getByRole('button', { name: /^Measure/ }).count(), 0);

  const other = await open();
  await drop(other, { 'race.json': await saved(page, 'Save race') });
  assert.equal(await other.locator('.replay .note').textContent(), warning);
  assert.equal(await other.locator('#test-set').inputValue(), '');
});

test('a stopped “Measure” names no worst layer, and none is offered where it would fail', async (t) => {
  const { open, site } = await visitor(t);
  site.faults.set('worker.js', slowly('blamed'));
  const page = await open({ model: 'test/llama' });
  await race(page);
  await page.locator('.blame').evaluate((blame) => {
    const stop = () => blame.querySelector('.by-layer') && blame.querySelector('.activity button')?.click();
    new MutationObserver(stop).observe(blame, { childList: true, subtree: true });
  });
  await press(page, 'Measure int8');
  await page.getByText(/Only \d of 8 parts are measured/).waitFor();
  assert.doesNotMatch(await page.locator('.blame').textContent(), /The most is/);
  await page.locator('.blame button[aria-disabled=false]').waitFor();

  const without = await open({ lanes: 'int4 int8' });
  await race(without);
  await without.getByText('This needs a quantized lane beside an f32 lane').waitFor();
  assert.equal(await without.getByRole('button', { name: /^Measure/ }).count(), 0);
});

test('the lens opens at the parting, a click in an answer leads there, and each lane’s token is a candidate', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'mxfp4 f32', temperature: '3', 'top-k': '0', 'top-p': '1' });
  const { firstDivergence } = (await race(page)).lens;
  const candidates = page.getByRole('group', { name: `Candidates for token ${firstDivergence + 1}`, exact: true });
  await candidates.waitFor();
  assert.equal(await page.locator('.parting').getAttribute('data-index'), `${firstDivergence}`);
  assert.equal(await candidates.getByText('wrote', { exact: true }).count(), 2);
  await page.locator('[data-index="31"]').click();
  await page.locator('.answer mark').first().click();
  await page.locator('.parting:focus').waitFor();
  await candidates.waitFor();
});

test('on a phone, the track comes into view as a race starts, and no column of a table hides', async (t) => {
  const page = await (await visitor(t, { viewport: { width: 360, height: 640 } })).open({ preset: 'ladder' });
  await race(page);
  const { y, height } = await page.locator('.track .strip .rail').first().boundingBox();
  assert.ok(y >= 0 && y + height <= 640, `${y}`);
  await press(page, 'Run the test set');
  await page.getByText('40 of 40 prompts answered').waitFor();
  const hidden = (tables) => tables.map((table) => table.scrollWidth - table.clientWidth);
  assert.deepEqual(await page.locator('.table').evaluateAll(hidden), [0, 0]);
  await assertAccessible(page);
});
