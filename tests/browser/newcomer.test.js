// What a newcomer meets: explained terms, recorded labs, their overview, and a page that follows what they choose.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { LABS } from '../../www/generated/labs.js';
import { openHost, script, tag } from './host.js';
import { openLab, runLab } from './rig/lab.js';
import { listen, press, race, result } from './rig/visit.js';
import { assertAccessible, completions, prepend, slowly, useBrowser } from './tiny.js';

const visitor = useBrowser();
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
const REPORT_STAGES = `const post = postMessage, channel = new BroadcastChannel('stages');
  self.postMessage = (message, ...rest) => {
    if (message[0]?.Doing) channel.postMessage(message[0].Doing);
    post(message, ...rest);
  }`;

const isInView = (part) =>
  part.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight + 1;
  });
const untilInView = (part) =>
  part.evaluate(
    (element) =>
      new Promise((resolve) =>
        new IntersectionObserver(([seen]) => seen.intersectionRatio > 0.9 && resolve(), { threshold: 0.95 }).observe(
          element,
        ),
      ),
  );

test('a phone’s first screen has a race and its plain answer, a tap explains a term, and Settings opens in view', async (t) => {
  const { site, context } = await visitor(t, PHONE);
  const page = await listen(context, site.page);
  await page.locator('#prompt').waitFor();
  assert.ok(
    (await isInView(page.locator('.replay .headline'))) &&
      (await isInView(page.locator('.replay .strip .rail').last())),
  );
  const term = page.locator('.replay dfn').first();
  const shown = () => term.evaluate((element) => getComputedStyle(element, '::after').content);
  assert.equal(await shown(), 'none');
  await term.tap();
  assert.match(await shown(), /rounded to 8 bits/);
  await assertAccessible(page);
  assert.ok(await page.getByText('Score a text of your own').isVisible());
  await page.locator('.settings summary').tap();
  await untilInView(page.getByLabel('Max tokens'));
});

test('each lab opens on a marked recording, and the overview takes a run of this device in its place', async (t) => {
  const { site, context, uncaught } = await visitor(t, PHONE);
  const page = await openLab(context, site, { model: 'test/tiny' });
  const origins = () => page.locator('td[data-label=Measured]').allTextContents();
  assert.deepEqual(await origins(), Array(11).fill('A recording'));
  await assertAccessible(page);
  for (const [index, { lanes }] of LABS.entries()) {
    if (!lanes.length) continue;
    await page
      .locator('.tabs a')
      .nth(index + 1)
      .click();
    await page.getByRole('heading', { name: LABS[index].question }).waitFor();
    assert.match(await page.locator('.recorded').textContent(), /^A recording, not your device/);
    assert.match(await page.locator('.recorded .headline').textContent(), /\.$/);
    await assertAccessible(page);
  }
  assert.equal(site.downloads('model.safetensors'), 0);
  await page.getByRole('link', { name: 'Speculation' }).first().click();
  await runLab(page);
  assert.equal(await page.locator('.recorded').count(), 0);
  assert.match(
    await page.locator('.headline').textContent(),
    /^(Yes|Not here)\. With a draft, .+ the very same text\.$/,
  );
  await page.getByText('The draft alone').waitFor();
  await page.getByRole('link', { name: 'Overview' }).click();
  await page.reload();
  await page.locator('.overview').waitFor();
  assert.deepEqual((await origins()).slice(0, 3), ['A recording', 'On this device', 'A recording']);
  assert.deepEqual(uncaught, []);
});

test('routing marks what the strong lane wrote', async (t) => {
  const { site, context } = await visitor(t);
  const query = { model: 'test/tiny', lab: 'routing', set: 'prompt,expected\nA,b\nThe,c' };
  const page = await openLab(context, site, { ...query, lanes: 'int4;route=f32;per=token;threshold=0.99' });
  await runLab(page);
  assert.ok((await page.locator('.scene bdi .own').count()) > 0);
});

test('a catalog pick takes effect under a preset that names its own models', async (t) => {
  const page = await (await visitor(t)).open({ preset: 'teacher' });
  await press(page, 'Browse the catalog');
  await page.getByRole('button', { name: /^SmolLM2 135M/ }).click();
  await page.locator('.track .tag', { hasText: 'SmolLM2 135M' }).waitFor();
  await press(page, 'Undo');
  await page.locator('.track .tag', { hasText: 'DistilGPT2' }).waitFor();
});

test('the error’s sources follow the chosen lane, and racing on from a candidate is no change', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'int4 int8 f32' });
  await race(page);
  await press(page, 'Measure int4');
  await page.getByText('By layer, from the first. ').waitFor();
  const choose = (name) => page.getByRole('group', { name: 'Lane to look at' }).getByRole('button', { name }).click();
  await choose('int8');
  await page.locator('.by-kind').waitFor({ state: 'detached' });
  await choose('int4');
  await page.locator('.by-kind').waitFor();
  await page.locator('.candidates button:not([aria-disabled])').last().click();
  await result(page);
  assert.equal(await page.locator('#board .stale').textContent(), '');
  await page.locator('#prompt').fill('Another');
  await page.locator('#board').getByText('Changed since: the prompt.').waitFor();
  await page.getByText('Races kept on this device').click();
  assert.match(await page.locator('.history small').first().textContent(), /test\/tiny/);
  await page.getByRole('button', { name: 'Forget' }).last().click();
  assert.ok(await isInView(page.getByRole('button', { name: 'Undo' })));
});

test('an end token among the candidates is named, and nothing races on from it', async (t) => {
  const { open, own } = await visitor(t);
  const ending = JSON.stringify({ eos_token_id: completions[0].ids[3] });
  writeFileSync(join(own, 'generation_config.json'), ending);
  const page = await open({ model: 'test/own' });
  await race(page);
  await page.locator('[data-index]').last().click();
  await page.getByRole('button', { name: '(end of the answer)', disabled: true }).first().press('Enter');
  assert.equal(await page.locator('#prompt').inputValue(), completions[0].prompt);
  assert.equal(await page.locator('progress').count(), 0);
});

test('the task lab has one bar for all its stages', async (t) => {
  const { site, context } = await visitor(t);
  site.faults.set('search-worker.js', prepend(REPORT_STAGES));
  const page = await openLab(context, site, { lab: 'finetune', lanes: 'test/bert:f32' });
  await page.evaluate(() => {
    window.stages = [];
    new BroadcastChannel('stages').onmessage = ({ data }) => window.stages.push(data);
  });
  await runLab(page);
  const stages = await page.evaluate(() => window.stages);
  const shares = stages.map(([, done, all]) => done / all);
  assert.equal(new Set(stages.map(([name]) => name)).size, 3);
  assert.deepEqual(
    shares,
    shares.toSorted((one, other) => one - other),
  );
});

test('the top of the page tells of a job further down, and a scored text comes into view', async (t) => {
  const { open, site } = await visitor(t, PHONE);
  site.faults.set('worker.js', slowly('read', 'cut', 'loaded'));
  const page = await open();
  await page.getByText('Score a text of your own').click();
  await page.getByLabel('Text to score').fill('The keeper opened the door. '.repeat(20));
  await press(page, 'Score it');
  await page.getByText('Your text is being scored.').waitFor();
  await page.locator('.elsewhere').waitFor({ state: 'detached' });
  await untilInView(page.locator('.scores'));
  await page.getByLabel('Answers to choose from').fill(' yes\n no');
  assert.equal(await page.locator('#choices').inputValue(), ' yes\n no');
});

test('a widget names a misspelt attribute, and no attribute that any element may have', async (t) => {
  const { site, context } = await visitor(t);
  const attributes = { temprature: '1', id: 'a', class: 'b', tabindex: '0', 'data-v-1': '', style: 'margin: 0' };
  const page = await openHost(t, context, script(site) + tag(site, attributes));
  await page.getByRole('button').waitFor();
  assert.equal(
    await page.locator('.unknown').textContent(),
    'There is no attribute “temprature”, so it has no effect.',
  );
});
