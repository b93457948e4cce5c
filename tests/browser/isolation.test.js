// Threads on a host that sets no headers.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { RUN, html, script, tag } from './host.js';
import { sendFile } from './rig/site.js';
import { listen, press, result } from './rig/visit.js';
import { GREEDY, assertGoodRace, useBrowser } from './tiny.js';

const visitor = useBrowser();

/** How often each tab has loaded a page. */
const loads = new WeakMap();

async function onPlainHost(t) {
  const own = await visitor(t, {}, { hasServiceWorker: true });
  await own.context.exposeBinding('countLoad', ({ page }) => void loads.set(page, (loads.get(page) ?? 0) + 1));
  await own.context.addInitScript(() => {
    Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 });
    if (location.protocol === 'http:') self.countLoad();
  });
  return own;
}

const state = async (page) => [await page.evaluate(() => crossOriginIsolated), loads.get(page)];
const threads = ({ lanes }) => lanes.map((lane) => lane.threads);

test('the page isolates itself with one reload, keeps its link and its form, and leaves a widget’s host alone', async (t) => {
  const { open, site, context, uncaught } = await onPlainHost(t);
  const page = await open({ seed: '7' });
  assert.deepEqual(
    [threads(await assertGoodRace(page)), await state(page)],
    [
      [2, 2],
      [true, 2],
    ],
  );
  assert.equal(await page.getByLabel('Seed').inputValue(), '7');

  await page.locator('#prompt').fill('Typed before');
  await page.evaluate(async () => (await navigator.serviceWorker.ready).unregister());
  await page.reload({ waitUntil: 'commit' });
  await page.locator('#prompt').waitFor();
  assert.deepEqual([await page.locator('#prompt').inputValue(), await state(page)], ['Typed before', [true, 4]]);
  assert.deepEqual(await state(await listen(context, `${site.page}labs.html`)), [true, 1]);

  const hosting = `${site.page}docs.html`;
  site.pages.set(new URL(hosting).pathname, { html: html(script(site) + tag(site)) });
  const host = await listen(context, hosting);
  await press(host, RUN);
  assert.deepEqual([threads(await result(host)), await state(host), uncaught], [[1, 1], [false, 1], []]);
});

test('a service worker that comes late causes no reload, and serves the next visit', async (t) => {
  const { open, site } = await onPlainHost(t);
  const held = new Promise((resolve) => site.faults.set('offline.js', (...reply) => resolve(() => sendFile(...reply))));
  const page = await open();
  site.faults.clear();
  (await held)();
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  assert.deepEqual(
    [threads(await assertGoodRace(page)), await state(page)],
    [
      [1, 1],
      [false, 1],
    ],
  );
  assert.deepEqual(await state(await open()), [true, 1]);
});

test('a widget registers no service worker', async (t) => {
  const { site, context } = await onPlainHost(t);
  const page = await listen(
    context,
    `${site.page}frame.html?${new URLSearchParams({ ...GREEDY, hub: site.hub })}&autorun`,
  );
  await result(page);
  assert.equal(await page.evaluate(async () => (await navigator.serviceWorker.getRegistrations()).length), 0);
});
