// The token inspector, the figures, the dissection and test sets.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { FIXTURES } from './rig/paths.js';
import { drop, press, race, result, saved } from './rig/visit.js';
import { command, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const cells = (page, table, row) =>
  page.getByRole('group', { name: table }).locator('tbody tr').nth(row).locator('td').allInnerTexts();

test('a token shows every lane’s candidates, by pointer and by keyboard, and a candidate continues all lanes', async (t) => {
  const { open, uncaught } = await visitor(t);
  const page = await open({ preset: 'ladder' });
  const before = await race(page);
  const tokens = page.getByRole('listbox', { name: 'Scored tokens' }).getByRole('option');
  const tints = () =>
    tokens.evaluateAll((all) => all.reduce((sum, token) => sum + Number(token.style.getPropertyValue('--tint')), 0));
  assert.equal(await tokens.count(), 32);
  assert.equal(await page.locator('.flipped').count(), Math.round(32 * (1 - before.lens.top1Agreement)));
  const fourBits = await tints();
  await press(page, 'int8');
  const eightBits = await tints();
  assert.ok(eightBits > 0 && eightBits < fourBits / 3, `${eightBits} and ${fourBits}`);

  await tokens.nth(7).hover();
  await page.getByRole('group', { name: 'Candidates for token 8' }).waitFor();
  await tokens.nth(1).focus();
  await page.keyboard.press('Home');
  const candidates = page.getByRole('group', { name: 'Candidates for token 1', exact: true });
  // Five for each lane, and what another lane wrote if that is not among them.
  assert.ok([20, 21, 22, 23].includes(await candidates.getByRole('button').count()));
  // PyTorch's two best logits give the ratio of the two best probabilities.
  const [best, second] = (await candidates.locator('.lane-3 button span').allTextContents()).map(parseFloat);
  const [[, bestLogit], [secondId, secondLogit]] = completions[0].top_logits;
  assert.ok(Math.abs(second - best * Math.exp(secondLogit - bestLogit)) < 0.11);

  await candidates.locator('.lane-3 button').nth(1).click();
  const after = await result(page);
  assert.ok(
    after.prompt.startsWith(before.prompt) &&
      after.prompt.length > before.prompt.length &&
      secondId !== before.lanes[3].ids[0],
  );
  assert.notDeepEqual(after.lanes[3].ids.slice(0, 31), before.lanes[3].ids.slice(1));

  // The token that the reference wrote anyway leads to the rest of its answer.
  await race(page);
  await tokens.nth(4).click();
  await page.locator('.candidates .lane-3 .written-token').click();
  assert.deepEqual((await result(page)).lanes[3].ids.slice(0, 27), before.lanes[3].ids.slice(5));
  assert.deepEqual(uncaught, []);
});

test('a text of one’s own gives the figures of the command, with narrower intervals', async (t) => {
  const { open, own } = await visitor(t);
  const page = await open();
  const { passage } = JSON.parse(readFileSync(join(FIXTURES, 'cases.json'), 'utf8'));
  await page.getByText('Score a text of your own').click();
  await press(page, 'Score it');
  await page.getByText('There is no text to score').waitFor();
  const score = async (text, tokens) => {
    await page.getByLabel('Text to score').fill(text);
    await press(page, 'Score it');
    await page.getByRole('cell', { name: tokens }).first().waitFor();
    return (await cells(page, 'Figures of every lane', 0)).map((cell) => cell.split(/\n| to /).map(parseFloat));
  };

  writeFileSync(join(own, 'text'), passage.slice(0, 200));
  const known = command('compare --model TINY --json --text', join(own, 'text'));
  const short = await score(passage.slice(0, 200), new RegExp(`^${known.tokens}$`));
  const figures = [known.mean_kl, known.median_kl, known.p99_kl, known.top1_agreement * 100, known.perplexity_fast];
  for (const [index, figure] of figures.entries()) {
    const [value, low, high = Infinity] = short[index + 1];
    assert.ok(
      Math.abs(value / figure - 1) < 0.06 && low <= value && value <= high,
      `${short[index + 1]} and ${figure}`,
    );
  }
  const long = await score(passage.repeat(12), /^\d{4}$/);
  assert.ok(long[1][2] / long[1][1] < short[1][2] / short[1][1]);
  assert.equal(await page.getByRole('option', { name: /./ }).and(page.locator('[data-index]')).count(), 2000);
});

test('the error is charted by kind of matrix and by layer, and the lanes are as they were', async (t) => {
  const page = await (await visitor(t)).open({ preset: 'ladder', model: 'test/llama' });
  assert.equal(await page.getByRole('button', { name: /^Measure/ }).count(), 0);
  const before = await race(page);
  const measure = async (name) => {
    await press(page, name);
    await press(page, `Measure ${name}`);
    await page.getByText(`only that part in ${name}`).waitFor();
    await page.locator('.blame button[aria-disabled=false]').waitFor();
    return (await page.locator('.blame li span:last-child').allTextContents()).map(Number);
  };
  const fourBits = await measure('int4');
  const eightBits = await measure('int8');
  assert.equal(fourBits.length, 6 + 2);
  assert.ok(
    eightBits.every((kl, part) => kl > 0 && kl * 20 < fourBits[part]),
    `${eightBits} and ${fourBits}`,
  );
  assert.equal(await page.locator('.verdict').count(), 3);
  assert.deepEqual((await race(page)).lens, before.lens);
});

const exported = async (page, button) => `${await saved(page, button)}`;

test('a dropped test set gives the accuracy, the flips and the exports of the command', async (t) => {
  const { open, own } = await visitor(t);
  const { tasks } = command('eval --model TINY --fast f32 --max-tokens 24 --json --backend', 'cpu');
  const longestWord = (text) =>
    text
      .split(/[^\p{L}\p{N}]/u)
      .filter((word) => /^[a-z]+$/i.test(word))
      .sort((a, b) => b.length - a.length)[0];
  const rows = tasks.slice(0, 12).map(({ prompt, answers }) => `"${prompt}";${longestWord(answers[1]) ?? ''}`);
  const file = Buffer.from(
    ['\ufeffMy set', ';', 'Prompt;EXPECTED', ...rows, '=1+1<img src=x>;', ''].join('\r\n'),
    'utf16le',
  );
  writeFileSync(join(own, 'set.csv'), file);
  const known = command('eval --model TINY --fast mxfp4,int4,int8 --max-tokens 24 --json --set', join(own, 'set.csv'));

  const page = await open({ preset: 'ladder' });
  await drop(page, { 'set.csv': file });
  await page.getByText(`13 prompts, ${known.lanes[0].graded} with an expected answer`).waitFor();
  await page.getByLabel('Tokens per answer').fill('24');
  await press(page, 'Run the test set');
  const found = JSON.parse(await exported(page, 'Export JSON'));
  assert.deepEqual(found, { ...known, lanes: known.lanes.map((lane) => ({ ...lane, model: 'test/tiny' })) });
  const [{ right, graded, right_to_wrong: broken }] = known.lanes;
  assert.deepEqual((await cells(page, 'Accuracy of every lane', 0)).slice(1, 3), [
    `${right} of ${graded}`,
    `${broken.length}`,
  ]);
  assert.ok(broken.length > 0);
  assert.equal(await page.locator('.flips p:has(.lane-0)', { hasText: 'turned wrong' }).count(), broken.length);
  assert.match(
    await exported(page, 'Export CSV'),
    /^\ufeff"prompt","expected","mxfp4 answer"[^]*\r\n"'=1\+1<img src=x>",/,
  );
  assert.equal(await page.locator('main img').count(), 0);
});

test('a test set can be stopped, keeps its answers so far, and names a bad line', async (t) => {
  const page = await (await visitor(t)).open();
  const run = async (text) => {
    await page.getByRole('textbox', { name: 'Test set' }).fill(text);
    await press(page, 'Run the test set');
  };
  await run('prompt,expected\na,b\nOne, two,three');
  await page.getByText('Line 3 of the test set has 3 cells').waitFor();
  await run(`a\n\n${'é'.repeat(200)}`);
  await page.getByText('Line 3 of the test set: The prompt is too long').waitFor();
  assert.equal(await page.getByText('prompts answered').count(), 0);

  await page.getByLabel('Tokens per answer').fill('250');
  await drop(page, { 'long.txt': Buffer.from('Once upon a time\n'.repeat(2000)) });
  await page.getByText('2000 prompts, 0 with').waitFor();
  await press(page, 'Run the test set');
  await page.getByText(/^[1-9]\d* of 2000$/).waitFor();
  await page.locator('.test-set').getByRole('button', { name: 'Stop' }).click();
  await page.getByText(/^[1-9]\d{0,2} of 2000 prompts answered/).waitFor();

  await page.getByLabel('Tokens per answer').fill('');
  await run('');
  await page.getByText('40 of 40 prompts answered').waitFor();
});
