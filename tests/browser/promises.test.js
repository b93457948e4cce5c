// The two promises: the public surface only grows, and what a release has stored still opens.

import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { ATTRIBUTES } from '../../www/embed/element.js';
import { PRECISIONS } from '../../www/generated/catalog.js';
import { LABS } from '../../www/generated/labs.js';
import { scratch } from './host.js';
import { FIXTURES, ROOT, photofinish } from './rig/paths.js';
import { listen, race } from './rig/visit.js';
import { command, useBrowser } from './tiny.js';

const visitor = useBrowser();
const fixture = (name) => readFileSync(join(FIXTURES, name), 'utf8');

/** The path of every field, with `[]` for a list's items. */
function fields(value, path = '') {
  if (Array.isArray(value)) return value.flatMap((item) => fields(item, `${path}[]`));
  return Object.entries(value instanceof Object ? value : {}).flatMap(([name, inner]) => [
    `${path}.${name}`,
    ...fields(inner, `${path}.${name}`),
  ]);
}

/** What the pattern's group finds in the files of these folders. */
function inSources(pattern, ...folders) {
  const files = folders.flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true }).map((name) => join(ROOT, folder, name)),
  );
  return files
    .filter((path) => /\.(rs|js|css)$/.test(path))
    .flatMap((path) => [...readFileSync(path, 'utf8').matchAll(pattern)].map((match) => match[1]));
}

test('the public surface is what surface.json lists: add to that file, and never take from it', async (t) => {
  const { open, site } = await visitor(t);
  const page = await open({ lanes: 'int8;draft=lookup f32' });
  const api = await page.evaluate(async (hub) => {
    const module = await import('./embed.js');
    const lane = await module.load({
      model: 'test/tiny',
      hub,
      strategy: 'batch=2',
      onProgress: (step) => (window.step = step),
    });
    return {
      exports: Object.keys(module),
      lane: Object.keys(lane),
      answer: await lane.generate({ prompt: 'A' }),
      step: window.step,
    };
  }, site.hub);
  const help = (...words) => photofinish(...words, '--help').stdout;
  const commands = (text) =>
    [
      ...text
        .split('Commands:')[1]
        .split('\n\n')[0]
        .matchAll(/^ {2}([a-z]+)/gm),
    ]
      .map((match) => match[1])
      .filter((name) => name !== 'help');
  process.env.PHOTOFINISH_CACHE = scratch(t);
  const types = readFileSync(join(ROOT, 'www/embed.d.ts'), 'utf8').matchAll(/export interface (\w+)[^{]*\{(.*?)^\}/gms);
  const surface = {
    commands: [...commands(help()), ...commands(help('cache')).map((name) => `cache ${name}`)],
    ...Object.fromEntries(
      commands(help()).map((name) => [`${name} flags`, help(name).match(/(?<=^ +(-\w, )?)--[a-z-]+/gm)]),
    ),
    'generate JSON': fields(command('generate --model TINY --batch 2 --json --prompt', 'A')),
    'compare JSON': fields(command('compare --model TINY --json --text', join(FIXTURES, 'story.txt'))),
    'eval JSON': fields(command('eval --model TINY', '--json')),
    'bench JSON': fields(command('bench --model TINY --rounds 1 --precision int8', '--json')),
    'cache JSON': fields(command('cache', '--json')),
    attributes: ATTRIBUTES,
    labs: LABS.map(({ name }) => name),
    parts: inSources(/\bpart(?:="|: ')(\w+)/g, 'src', 'www'),
    'CSS variables': inSources(/var\((--photofinish-[\w-]+)/g, 'www'),
    'result event': fields(await race(page)),
    exports: api.exports,
    lane: api.lane,
    generation: fields(api.answer),
    progress: fields(api.step),
    types: [...types].flatMap(([, type, body]) =>
      [...body.matchAll(/^ {2}(?:readonly )?(\w+)/gm)].map(([, name]) => `${type}.${name}`),
    ),
  };
  const found = Object.fromEntries(
    Object.entries(surface).map(([kind, names]) => [kind, [...new Set(names)].sort().join(' ')]),
  );
  assert.deepEqual(found, JSON.parse(fixture('surface.json')));
});

test('the scripts know the precisions that the command does, and those of the release are among them', () => {
  assert.ok(photofinish('quantize', '--help').stdout.includes(`[possible values: ${PRECISIONS.join(', ')}]`));
  for (const name of ['f32', 'int8', 'int4', 'mxfp4']) assert.ok(PRECISIONS.includes(name));
});

test('a link in format version 1 restores its settings, and a history its races', async (t) => {
  const { site, context } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const link = fixture('link-v1.txt').trim();
  const history = { 'photofinish/v1/race/2026-12-25T12:00:00.000Z': fixture('race-v1.json') };
  await context.addInitScript((entries) => Object.assign(localStorage, entries), history);
  const page = await listen(context, site.page + link);
  await page.getByRole('button', { name: 'Copy link' }).click();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), site.page + link);
  assert.deepEqual(
    [await page.locator('#prompt').inputValue(), await page.getByLabel('Top-k').inputValue()],
    ['Why & how? é', '7'],
  );
  await page.getByText('Races kept on this device: 1').click();
  await page.getByRole('button', { name: 'Open', exact: true }).click();
  assert.equal(await page.locator('.replay .verdict').textContent(), JSON.parse(fixture('race-v1.json')).verdict[0]);
});
