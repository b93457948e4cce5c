// The static site that scripts/site makes: its parts, the head start, offline use and new releases.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { RUN, html, openHost, scratch, startHost, until } from './host.js';
import { FIXTURES, ROOT, TINY } from './rig/paths.js';
import { listen, press, race, result } from './rig/visit.js';
import { assertGoodRace, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const QUERY = `?temperature=0&max-tokens=32&prompt=${completions[0].prompt}`;

const make = (out, ...flags) =>
  spawnSync('node', [join(ROOT, 'scripts/site.js'), '--out', out, '--part-mb', '0.1', ...flags], { encoding: 'utf8' });

async function published(t) {
  const out = scratch(t);
  const { status, stderr } = make(out, '--model', TINY);
  assert.equal(status, 0, stderr);
  const host = await startHost(t, { mounts: { race: out } });
  return { ...(await visitor(t)), out, host, url: `${host.origin}/race/` };
}

/** Waits until the service worker has the code. */
const controlled = (page) =>
  until(() => page.evaluate(async () => Boolean(await caches.match(new URL('frame.html', location.href)))));

test('the fast lane writes after its own parts, the reference joins later, and no other server is asked', async (t) => {
  const { out, host, url, context, uncaught } = await published(t);
  const parts = readdirSync(join(out, 'models'), { recursive: true }).filter((name) => name.includes('.part'));
  assert.ok(parts.length > 6 && parts.every((name) => statSync(join(out, 'models', name)).size <= 100_000));
  const origins = new Set();
  context.on('request', (request) => origins.add(new URL(request.url()).origin));
  const held = new Promise((resolve) =>
    host.faults.set('tiny-gpt2-f32.gguf.part2', (response, path) => resolve(() => response.end(readFileSync(path)))),
  );

  const page = await listen(context, `${url}${QUERY}&autorun`);
  await page.getByText('The smallest lane writes first').waitFor();
  await page.locator('.lane-0 .facts').getByText('32', { exact: true }).waitFor();
  const early = await page.locator('.written').allTextContents();
  (await held)();
  const { lanes } = await result(page);
  assert.deepEqual([early, lanes[1].ids, lanes[1].model], [[lanes[0].text, ''], completions[0].ids, 'tiny-gpt2']);
  await press(page, 'Measure int8');
  await page.getByText('The most is Layer').waitFor();
  assert.deepEqual([[...origins], uncaught], [[host.origin], []]);
});

test('a missing or damaged part is named, and a widget elsewhere uses the site’s models', async (t) => {
  const { host, url, context } = await published(t);
  const page = await openHost(
    t,
    context,
    `<script type="module" src="${url}embed.js"></script><photo-finish temperature="0" max-tokens="32" prompt="${completions[0].prompt}"></photo-finish>`,
  );
  await page.getByText(/The first race downloads 0\.\d MB/).waitFor();
  host.faults.set('tiny-gpt2-f32.gguf.part2', (response) => response.writeHead(404).end());
  await press(page, RUN);
  await assert.rejects(result(page), /HTTP 404.+part2/);
  host.faults.set('tiny-gpt2-f32.gguf.part2', (response) => response.end(Buffer.alloc(100_000)));
  await assert.rejects(race(page), /tiny-gpt2-f32.gguf is damaged/);
  host.faults.clear();
  await assertGoodRace(page);
});

test('after one visit, the page and the widget race with the server gone', async (t) => {
  const { host, url, context } = await published(t);
  const first = await listen(context, url + QUERY);
  await assertGoodRace(first);
  await controlled(first);
  await (await context.newCDPSession(first)).send('Network.clearBrowserCache');
  host.close();
  await assertGoodRace(await listen(context, `${url}index.html${QUERY}&seed=2`));
  assert.deepEqual(
    (await result(await listen(context, `${url}frame.html${QUERY}&autorun`))).lanes[1].ids,
    completions[0].ids,
  );
});

test('the visit after a new release runs only that release’s code, whatever was cached', async (t) => {
  const { out, host, url, context } = await published(t);
  const first = await listen(context, url + QUERY);
  await race(first);
  await controlled(first);
  const [old] = readdirSync(join(out, 'release'));
  rmSync(join(out, 'release'), { recursive: true });
  assert.equal(make(out, '--model', join(FIXTURES, 'tiny-llama')).status, 0);
  const [fresh] = readdirSync(join(out, 'release'));

  const page = await listen(context, url + QUERY);
  assert.equal((await race(page)).lanes[0].model, 'tiny-llama');
  assert.deepEqual(
    new Set(page.workers().map((worker) => worker.url().split(/[?#]/)[0])),
    new Set([`${url}release/${fresh}/worker.js`]),
  );

  const isWaiting = () =>
    page.evaluate(async () => Boolean((await (await navigator.serviceWorker.ready).update()).waiting));
  await until(isWaiting);
  const oldScript = `${url}release/${old}/cpu-worker.js`;
  assert.ok(await first.evaluate(async (script) => (await fetch(script)).ok, oldScript), 'an open tab keeps its code');

  await Promise.all([first.close(), page.close()]);
  host.pages.set('/elsewhere/', { html: html('') });
  const elsewhere = await listen(context, `${host.origin}/elsewhere/`);
  // Chromium lets the new service worker in once the old one has stopped, which it may put off for minutes.
  const devtools = await context.newCDPSession(elsewhere);
  await devtools.send('ServiceWorker.enable');
  await until(async () => {
    const waits = async (scope) => Boolean((await navigator.serviceWorker.getRegistration(scope)).waiting);
    if (await elsewhere.evaluate(waits, url)) await devtools.send('ServiceWorker.stopAllWorkers');
    return !(await elsewhere.evaluate(() => caches.keys())).join().includes(old);
  });
});

test('bad options are refused, and another site is left alone', (t) => {
  const out = scratch(t);
  assert.match(make(out, '--precision', 'int7').stderr, /--precision is one of/);
  assert.match(make(out, '--model', 'gpt9').stderr, /no model called “gpt9”/);
  assert.deepEqual(readdirSync(out), []);
  writeFileSync(join(out, 'index.html'), 'mine');
  assert.match(make(out, '--model', TINY).stderr, /holds another site/);
  assert.equal(readFileSync(join(out, 'index.html'), 'utf8'), 'mine');
});
