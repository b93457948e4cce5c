// A seeded visitor presses and types at random, in the race and the labs, and does not wait for anything to end.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertGoodRace, useBrowser } from './tiny.js';

const visitor = useBrowser();

/** Runs in the page. It stays on this site's models and pages. */
async function wander({ seed, steps }) {
  const below = (count) => (seed = (seed * 48_271) % (2 ** 31 - 1)) % count;
  const pick = (all) => all[below(all.length)];
  const unwanted = /Save|Copy|Export|Student|Allow|Send it|Benchmark|Chat/;
  for (let step = 0; step < steps; step++) {
    const kinds = [
      'button',
      'button',
      '.primary',
      '.tabs a, .masthead a',
      'select',
      'input[inputmode]',
      'summary, mark',
    ];
    const all = [...document.querySelectorAll(pick(kinds))];
    const one = pick(all.filter((one) => one.checkVisibility() && one.id !== 'hub' && !unwanted.test(one.textContent)));
    if (one?.matches('select')) one.selectedIndex = below(Math.min(one.length, 3));
    else if (one?.matches('input')) one.value = pick(['', '1', '1', '2', 'x']);
    else one?.click();
    if (one?.matches('select, input'))
      for (const type of ['input', 'change']) one.dispatchEvent(new Event(type, { bubbles: true }));
    await new Promise((resolve) => setTimeout(resolve, pick([0, 0, 10, 40, 200])));
  }
}

for (const seed of (process.env.SEEDS ?? '1 2').split(' ').map(Number)) {
  test(`nothing panics under random use with seed ${seed}, and the next race is good`, async (t) => {
    const { open, uncaught } = await visitor(t);
    const page = await open();
    await page.evaluate(wander, { seed, steps: 300 });
    assert.deepEqual(uncaught, []);
    await assertGoodRace(await open());
  });
}
