// Stop texts, choices, schemas and graders in the page, and a report of `eval` in the widget.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { SCHEMA, fits } from './example.js';
import { RUN, html, script, startHost } from './host.js';
import { FIXTURES } from './rig/paths.js';
import { copied, listen, press, race, saved, set } from './rig/visit.js';
import { GREEDY, assertAccessible, command, useBrowser } from './tiny.js';

const visitor = useBrowser();
const EXAMPLES = 'Here is one example.\nHere is another, which is longer.\n';

/** Rows with examples before them. Each expects what f32 writes with these flags, so that int4 has flips. */
function writeSet(folder, flags) {
  const file = join(folder, 'set.jsonl');
  const write = (expected) =>
    writeFileSync(
      file,
      Array.from({ length: 60 }, (_, row) =>
        JSON.stringify({ prompt: `${EXAMPLES}<i>Row ${row}`, expected: expected(row) }),
      ).join('\n'),
    );
  write(() => null);
  const { tasks } = command(`eval --model TINY --fast f32 ${flags} --json --set`, file);
  write((row) => JSON.parse(tasks[row].answers[1]));
  return file;
}

function writeSchema(folder) {
  const schema = {
    ...SCHEMA,
    properties: { kind: SCHEMA.properties.kind, count: SCHEMA.properties.count },
    required: ['kind', 'count'],
  };
  writeFileSync(join(folder, 'schema.json'), JSON.stringify(schema));
  return { schema: JSON.stringify(schema), flag: `--schema ${join(folder, 'schema.json')}` };
}

test('a race keeps to stop texts, choices and a schema as the command does, and a link keeps them from any server', async (t) => {
  const { open, context, uncaught } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await open();
  const known = (flags) =>
    command(`generate --model TINY --precision f32 --max-tokens 32 --json ${flags} --prompt`, GREEDY.prompt);
  const stop = [...known('--seed 1').text].filter((letter) => /[a-z]/i.test(letter)).at(-1);
  await set(page, { 'Stop texts': `never\n${stop}` });
  const stopped = (await race(page)).lanes[1];
  const byCommand = known(`--stop ${stop}`);
  assert.deepEqual([stopped.text, stopped.stop], [byCommand.text, 'sequence']);
  assert.equal(await page.locator('.lane-1 .written').textContent(), byCommand.text);

  await set(page, { 'Stop texts': '', Choices: 'yes\n<b>no' });
  await page.getByText('Changed since: the stop texts, choices or schema.').first().waitFor();
  const rounded = ({ choices }) => choices.map(({ text, probability }) => [text, probability.toPrecision(9)]);
  assert.deepEqual(rounded((await race(page)).lanes[1]), rounded(known('--choice yes --choice <b>no')));
  assert.match(await page.locator('.lane-1 .shares').textContent(), /“yes” .+% · “<b>no” .+%/);
  await assertAccessible(page);

  await set(page, { 'JSON Schema': '{"not": {}}', 'Max tokens': '200' });
  await assert.rejects(race(page), /Remove one of the two/);
  await set(page, { Choices: '' });
  await assert.rejects(race(page), /Unsatisfiable schema/);
  await set(page, { 'JSON Schema': JSON.stringify(SCHEMA) });
  const link = new URL(await copied(page, 'Copy link'));
  const linked = await listen(context, link.href);
  assert.ok(
    !link.search.includes('schema') &&
      (await race(linked)).lanes.every(({ text, stop }) => stop === 'end' && fits(text)),
  );
  assert.deepEqual(uncaught, []);
});

test('a test set has the command’s grader, sampling and fields, and shows every answer', async (t) => {
  const { open, own } = await visitor(t, { viewport: { width: 360, height: 740 } });
  const { schema, flag } = writeSchema(own);
  const flags = `${flag} --temperature 0.5 --seed 3`;
  const file = writeSet(own, flags);
  const known = command(`eval --model TINY --fast int4 --grade json ${flags} --json --set`, file);
  const page = await open({ lanes: 'int4 f32', schema, temperature: '0.5', seed: '3' });
  await page.locator('#test-set').fill(readFileSync(file, 'utf8'));
  await page.getByLabel('Grader').selectOption('json');
  await page.getByLabel('Sample as the race does').check();
  await press(page, 'Run the test set');
  assert.deepEqual(JSON.parse(await saved(page, 'Export JSON')), {
    ...known,
    lanes: known.lanes.map((lane) => ({ ...lane, model: 'test/tiny' })),
  });
  const { right_to_wrong: broken, fields } = known.lanes[0];
  const items = page.locator('.flips li');
  await page.getByText(`int4 by field: count ${fields.count.right} of 60, kind ${fields.kind.right} of 60.`).waitFor();
  assert.ok(broken.length > 0 && (await items.count()) === broken.length);
  assert.equal(await items.first().locator('bdi').first().textContent(), `…<i>Row ${broken[0]}`);
  await assertAccessible(page);

  await press(page, 'All (60)');
  await press(page, 'Show more');
  await items.nth(59).waitFor();
  await page.getByLabel('Find in the answers').fill('ROW 17');
  await page.getByRole('button', { name: 'All (1)' }).waitFor();
  assert.equal(await items.count(), 1);
});

async function openReport(t, { site, context }, json, attributes = '') {
  const host = await startHost(t);
  host.pages.set('/report.json', { html: json });
  host.pages.set('/docs/', {
    html: html(
      `${script(site)}<photo-finish report="/report.json" model="test/tiny" hub="${site.hub}" ${attributes}></photo-finish>`,
    ),
  });
  return listen(context, `${host.origin}/docs/`);
}

const column = (page, table, heading) =>
  page.getByRole('group', { name: table }).locator(`td[data-label="${heading}"]`).allTextContents();

test('the widget shows a report without a model or WebAssembly, and runs it again to the same answers', async (t) => {
  const visit = await visitor(t, { viewport: { width: 360, height: 740 } });
  const { own, site, uncaught } = visit;
  const flags = `${writeSchema(own).flag} --temperature 0.5 --top-k 9 --seed 3`;
  const known = command(
    `eval --model TINY --fast int4,int8 --grade json ${flags} --json --report ${join(own, 'report')} --set`,
    writeSet(own, flags),
  );
  const page = await openReport(t, visit, readFileSync(join(own, 'report'), 'utf8'));
  await page.getByText('The first run downloads').waitFor();
  const rights = known.lanes.map(({ right }) => `${right} of 60`);
  assert.deepEqual(await column(page, 'The recorded accuracy', 'Right'), rights);
  assert.equal(
    await page.locator('.flips li').count(),
    new Set(known.lanes.flatMap((lane) => lane.right_to_wrong)).size,
  );
  assert.deepEqual(
    [
      site.requests.filter(({ method, url }) => method === 'GET' && /wasm|\/hub\//.test(url)),
      await page.locator('.report i').count(),
    ],
    [[], 0],
  );
  await assertAccessible(page);

  await press(page, RUN);
  const again = JSON.parse(await saved(page, 'Export JSON'));
  assert.deepEqual(again.tasks, known.tasks);
  assert.deepEqual(
    [await column(page, 'The recorded accuracy', 'Right'), await page.locator('.warning').count()],
    [rights, 0],
  );
  await assertAccessible(page);
  await page.locator('photo-finish').evaluate((widget) => widget.removeAttribute('report'));
  await page.getByText('The first race downloads').or(page.getByText('is stored on this device')).first().waitFor();
  assert.deepEqual([await page.locator('.report').count(), uncaught], [0, []]);
});

test('a report in format version 1 shows and runs, and one that is damaged or newer is named', async (t) => {
  const visit = await visitor(t);
  const json = readFileSync(join(FIXTURES, 'report-v1.json'), 'utf8');
  const page = await openReport(t, visit, json, 'autorun');
  await page.getByRole('button', { name: 'Export JSON' }).waitFor();
  const rights = JSON.parse(json).lanes.map(({ right, graded }) => `${right} of ${graded}`);
  assert.deepEqual(
    [await column(page, 'The recorded accuracy', 'Right'), await column(page, /^Accuracy of every lane/, 'Right')],
    [rights, rights],
  );
  for (const [text, cause] of [
    [json.slice(0, 99), 'it is cut short'],
    [json.replace('"version": 1', '"version": 2'), 'format version 2'],
    [json.replace('"medianMs"', '"ms"'), 'its “lanes” field is damaged'],
    [readFileSync(join(FIXTURES, 'race-v1.json'), 'utf8'), 'it is not a report'],
  ])
    await (await openReport(t, visit, text)).getByText(cause).waitFor();
});
