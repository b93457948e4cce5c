// The hub's faults, in the page and in the widget.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { RUN, openHost, script, tag, until } from './host.js';
import { REFUSED, SURVIVED, WEIGHTS, cutAt, inTurn, pad, stallAt, starts, status, upTo } from './hub.js';
import { press, race, result } from './rig/visit.js';
import { assertGoodRace, completions, impatient, useBrowser } from './tiny.js';

const visitor = useBrowser();

/** A visitor to test/own, whose weights meet these faults. */
async function unlucky(t, faults) {
  const own = await visitor(t);
  pad(own.own);
  own.site.faults.set('cpu-worker.js', impatient).set(WEIGHTS, inTurn(...faults(own.own)));
  return { ...own, open: () => own.open({ model: 'test/own' }) };
}

const stored = (page) =>
  page.evaluate(async () => (await caches.keys()).filter((name) => name.endsWith('safetensors')).length);
const hasPiece = (page) =>
  page.evaluate(
    async () =>
      Boolean(await caches.match('https://photofinish.invalid/unfinished')) &&
      Boolean(await caches.match('https://photofinish.invalid/piece/1')),
  );

for (const [what, faults, resumes] of SURVIVED) {
  test(`the page comes through ${what}`, async (t) => {
    const { open, site } = await unlucky(t, () => faults);
    await assertGoodRace(await open());
    const asked = starts(site);
    assert.equal(asked.at(-1) > 4e6, resumes);
    await assertGoodRace(await open());
    assert.deepEqual(starts(site), asked);
  });
}

for (const [what, faults, cause] of REFUSED) {
  test(`the page names ${what}, and keeps none of it`, async (t) => {
    const page = await (await unlucky(t, (folder) => [...faults(folder), () => {}])).open();
    await assert.rejects(race(page), cause);
    assert.equal(await stored(page), 0);
    await assertGoodRace(page);
  });
}

test('a widget on another origin, which may not read the headers, resumes too', async (t) => {
  const { site, context, uncaught } = await unlucky(t, () => [cutAt(5e6), status(503)]);
  const page = await openHost(t, context, script(site) + tag(site, { model: 'test/own' }));
  await press(page, RUN);
  assert.deepEqual(
    [(await result(page)).lanes[1].ids, starts(site).map((from) => from > 4e6), uncaught],
    [completions[0].ids, [false, true, true], []],
  );
});

test('a hub that stays down is named, and the next race goes on from there', async (t) => {
  const { open, site } = await unlucky(t, () => [cutAt(5e6), ...Array(99).fill(status(500))]);
  const page = await open();
  await Promise.all([
    assert.rejects(race(page), /HTTP 500/),
    page.getByText(/has failed for now. Trying again in \d s/).waitFor(),
  ]);
  await page.getByText('Models stored on this device').click();
  await page.getByText('5.0 MB, unfinished').waitFor();
  site.faults.delete(WEIGHTS);
  await assertGoodRace(page);
  assert.ok(starts(site).at(-1) > 4e6);
});

for (const changes of [false, true]) {
  test(`after a reload, a download ${changes ? 'of a file that has changed starts over' : 'resumes'}`, async (t) => {
    const { open, site, own } = await unlucky(t, () => [stallAt(9e6)]);
    site.faults.delete('cpu-worker.js');
    const page = await open();
    await press(page, 'Race');
    await until(() => hasPiece(page));
    await page.goto('about:blank');
    await until(() => page.workers().length === 0);
    if (changes) pad(own, 'b');
    await assertGoodRace(await open());
    assert.deepEqual(
      starts(site).map((from) => from > 4e6),
      changes ? [false, true, false] : [false, true],
    );
  });
}

test('a download shows bytes, rate and time left, and Cancel or another model ends it and leaves nothing', async (t) => {
  for (const leave of [(page) => press(page, 'Cancel'), (page) => page.getByLabel('Model', { exact: true }).blur()]) {
    let isClosed = false;
    const trickle = (response) => {
      const timer = setInterval(() => response.write(Buffer.alloc(100)), 50);
      response.on('close', () => (isClosed = !clearInterval(timer)));
    };
    const page = await (await unlucky(t, () => [upTo(8.8e6, trickle)])).open();
    await press(page, 'Race');
    await page.getByText(/Downloading model.safetensors: 8.8 MB of 9.6 MB · .+B\/s · about \d+ s left/).waitFor();
    await page.getByLabel('Model', { exact: true }).fill('test/tiny');
    await leave(page);
    await until(
      async () => isClosed && page.workers().length === 0 && (await page.evaluate(() => caches.keys())).length === 0,
    );
    await page.locator('.primary[aria-disabled=false]').first().waitFor();
    await assertGoodRace(page);
  }
});
