// What a visitor types or opens is kept: across the race and the labs, Back, a reload, and a slip of the hand.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { RUN, openHost, script, tag, until } from './host.js';
import { FIXTURES, TINY } from './rig/paths.js';
import { copied, drop, listen, press, race, result, saved, set } from './rig/visit.js';
import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const SET = 'prompt,expected\nmine,own';
const follow = (page, name) => page.getByRole('link', { name, exact: true }).first().click();
const values = (page, ...selectors) => Promise.all(selectors.map((selector) => page.locator(selector).inputValue()));
const folder = (path) =>
  Object.fromEntries(
    ['config.json', 'tokenizer.json', 'model.safetensors'].map((name) => [name, readFileSync(join(path, name))]),
  );

/** A visitor whose test/own has a chat template. */
async function chatting(t) {
  const visit = await visitor(t);
  writeFileSync(join(visit.own, 'chat_template.jinja'), '{% for turn in messages %}{{ turn.content }} {% endfor %}');
  return visit;
}

test('one form serves the race and the labs, and survives Back and a reload', async (t) => {
  const { open, site, context, uncaught } = await visitor(t);
  const page = await open();
  await race(page);
  const verdict = await page.locator('.verdict').textContent();
  await set(page, { Model: 'test/llama', Prompt: 'Typed', Seed: '8' });
  await page.locator('#test-set').fill(SET);
  const tab = await listen(context, await page.getByRole('link', { name: 'Labs' }).getAttribute('href'));
  await follow(tab, 'Speculation');
  assert.deepEqual(await values(tab, '#model', '#hub'), ['test/llama', site.hub]);

  await follow(page, 'Labs');
  await follow(page, 'Best of N');
  await page.getByLabel('Samples').fill('3');
  await follow(page, 'Routing');
  await page.getByLabel('Threshold').waitFor();
  assert.deepEqual(await values(page, '#model', '#test-set', '#max-tokens'), ['test/llama', SET, '8']);
  for (const name of ['Best of N', 'Labs', 'Photofinish']) {
    await page.goBack();
    await until(async () => (await page.title()).startsWith(name));
  }
  const typed = ['test/llama', 'Typed', '8', SET, '32'];
  const form = () => values(page, '#model', '#prompt', '#seed', '#test-set', '#max-tokens');
  assert.deepEqual([await form(), await page.locator('.verdict').textContent()], [typed, verdict]);
  await page.reload();
  assert.deepEqual(await form(), typed);

  await follow(page, 'Labs');
  await follow(page, 'Best of N');
  await page.reload();
  assert.deepEqual(await values(page, '#Samples', '#test-set'), ['3', SET]);
  await page.goto(`${site.page}example.html`);
  await page.goBack();
  await follow(page, 'Back to the race');
  assert.deepEqual(await form(), typed);
  assert.ok(!JSON.stringify(site.requests).includes('Typed'));
  assert.deepEqual(uncaught, []);
});

test('a reply, the built-in set and an example take nothing that was typed', async (t) => {
  const page = await (await chatting(t)).open({ model: 'test/own', chat: 'on', prompt: 'First' });
  await race(page);
  await page.locator('#prompt').fill('Second');
  await page.getByRole('button', { name: 'Reply to this answer' }).first().click();
  await page.locator('#test-set').fill(SET);
  await press(page, 'Show the built-in set');
  await page.getByLabel('The built-in prompts').waitFor();
  await press(page, 'Explain');
  await press(page, 'Undo');
  assert.deepEqual(await values(page, '#prompt', '#test-set'), ['Second', SET]);
  assert.equal(await page.locator('.turns li').count(), 2);
});

test('a chat goes on from the reference’s answer, and Undo goes once it would erase newer typing', async (t) => {
  const page = await (await chatting(t)).open({ model: 'test/own', chat: 'on', prompt: 'First' });
  const { lanes } = await race(page);
  await page.locator('#prompt').fill('Second');
  assert.deepEqual(await page.locator('.turns span').allTextContents(), ['First', lanes[1].text]);
  await press(page, 'Start a new chat');
  await page.locator('#prompt').pressSequentially(' try');
  assert.equal(await page.locator('.turns li').count(), 0);

  await press(page, 'Explain');
  await page.getByText('The example took the place').waitFor();
  await page.locator('#prompt').fill('Newer');
  await page.getByRole('button', { name: 'Undo' }).waitFor({ state: 'detached' });
});

test('a link carries the test set with its columns and grader, which a lab follows too', async (t) => {
  const { open, context, site } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await open();
  const rows = 'id,body,team\n1,Secret,a';
  await page.locator('#test-set').fill(rows);
  await set(page, { 'Column to ask': 'body', 'Column to expect': 'team', 'Tokens per answer': '3' });
  await page.getByLabel('Grader').selectOption('exact');
  const linked = await listen(context, await copied(page, 'Copy link'));
  await linked.getByText('The prompt is from “body”; the expected answer from “team”. Not used: “id”.').waitFor();
  assert.deepEqual(await values(linked, '#test-set', '.test-set select', '.test-set [inputmode]'), [
    rows,
    'exact',
    '3',
  ]);
  assert.ok(!JSON.stringify(site.requests).includes('Secret'));
  await follow(linked, 'Labs');
  await follow(linked, 'Best of N');
  assert.equal(await linked.getByLabel('Grader').inputValue(), 'exact');
});

test('a saved race of one’s own files does not run other files of that name', async (t) => {
  const { open } = await visitor(t, { reducedMotion: 'reduce' });
  const first = await open();
  await drop(first, folder(TINY));
  await race(first);
  const page = await open();
  await drop(page, folder(join(FIXTURES, 'tiny-llama')));
  await page.getByText('Races kept on this device').click();
  await press(page, 'Open');
  await press(page, RUN);
  await assert.rejects(result(page), /they are not open/);
  await drop(page, folder(TINY));
  assert.equal((await race(page)).lanes[0].model, 'model.safetensors');
});

test('two folders race each other, outlast a race from the history, and replay in the widget', async (t) => {
  const { open, site, context } = await visitor(t, { reducedMotion: 'reduce' });
  const page = await open({ hub: '/hub' });
  await drop(page, folder(TINY));
  await drop(page, folder(join(FIXTURES, 'tiny-llama')));
  await press(page, 'Your two models');
  const { lanes } = await race(page);
  assert.deepEqual(
    lanes.map(({ model }) => model),
    ['model.safetensors (2)', 'model.safetensors'],
  );
  assert.notEqual(lanes[0].weightBytes, lanes[1].weightBytes);
  const file = await saved(page, 'Save race');
  assert.equal(new Map(JSON.parse(file).parameters).get('hub'), site.hub);

  await page.getByText('Races kept on this device').click();
  await press(page, 'Open');
  await press(page, 'Copy link');
  await page.getByText('your own files has no address').waitFor();
  await page.evaluate(() => document.querySelector('.sharing .error').remove());
  await press(page, RUN);
  assert.deepEqual(
    (await result(page)).lanes.map(({ ids }) => ids),
    lanes.map(({ ids }) => ids),
  );

  site.faults.set('first-race.json', (response) => response.end(file));
  const host = await openHost(
    t,
    context,
    `${script(site)}<photo-finish replay="${site.page}first-race.json"></photo-finish>`,
  );
  await host.getByText('Its model was a file on that device').waitFor();
  assert.equal(await host.locator('.replay .verdict').textContent(), JSON.parse(file).verdict[0]);
});

test('a double click removes one item, and a race or a lane can be brought back', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'int8 test/llama:int8 test/own:f32 f32' });
  await race(page);
  await race(page);
  await race(page);
  await page.getByText('Races kept on this device: 3').click();
  await page.getByRole('button', { name: 'Forget' }).first().dblclick({ delay: 60 });
  await page.getByText('Races kept on this device: 2').waitFor();
  await press(page, 'Undo');
  await page.getByText('Races kept on this device: 3').waitFor();

  await page.evaluate(() => caches.open('photofinish/v1/url/test/emptied/main/config.json').then(() => {}));
  await page.getByText('Models stored on this device').click();
  await page.getByRole('button', { name: 'Remove test/llama' }).dblclick({ delay: 200 });
  await until(async () => (await page.getByText('is stored on this device').count()) === 2);
  assert.equal(await page.getByRole('button', { name: /^Remove test/ }).count(), 2);

  await press(page, 'Compose lanes');
  await page.getByRole('button', { name: 'Remove lane 1' }).dblclick({ delay: 60 });
  assert.equal(await page.locator('.lane-row').count(), 3);
  await press(page, 'Undo');
  assert.equal(await page.locator('.lane-row').count(), 4);
});

test('a chat widget shows its earlier turns, and can clear them', async (t) => {
  const { site, context } = await chatting(t);
  const chat = { model: 'test/own', chat: '', turns: '["Earlier", "Answered"]', prompt: 'Now', autorun: '' };
  const page = await openHost(t, context, script(site) + tag(site, chat));
  const before = await result(page);
  assert.deepEqual(await page.locator('.turns span').allTextContents(), ['Earlier', 'Answered']);
  await press(page, 'Start a new chat');
  await page.getByText('Changed since: the chat.').waitFor();
  assert.notDeepEqual((await race(page)).lanes[1].ids, before.lanes[1].ids);
});

test('racing on from a candidate keeps a long text’s context or says what it drops, and mends half a character', async (t) => {
  const page = await (await visitor(t)).open();
  const { passage } = JSON.parse(readFileSync(join(FIXTURES, 'cases.json'), 'utf8'));
  await page.getByText('Score a text of your own').click();
  const raceOn = async (text, token) => {
    await page.getByLabel('Text to score').fill(text);
    await press(page, 'Score it');
    await page.locator('.tinted').getByText(text.slice(0, 1)).first().waitFor();
    await page.locator('.own-text button[aria-disabled=false]').waitFor();
    await token().click();
    await page.locator('.candidates .lane-1 .written-token').click();
    return result(page);
  };
  const long = await raceOn(`#${passage.repeat(3)}`, () => page.locator('[data-index="300"]'));
  assert.ok(long.prompt.length > 200, long.prompt);
  await page.getByText(/no room for all of your text and an answer, so it starts \d+ tokens in/).waitFor();

  const half = await raceOn('@ 日本', () => page.locator('[data-index]', { hasText: '·' }).first());
  assert.equal(half.prompt, '@ ');
});
