// What the labs work out from their figures.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { breakEven, capacity, expectedMs, onChips, tokensWithin } from '../../www/labs/estimates.js';
import { bytes, duration, pace } from '../../www/labs/figures.js';
import { byChance, choose, halves, perRequest } from '../../www/labs/sweep.js';

const assertNear = (found, known) => assert.ok(Math.abs(found / known - 1) < 1e-3, `${found} is not ${known}`);

test('44 GB holds about 20B parameters at 16 bits, and experts that rest still need chips', () => {
  assert.deepEqual(
    [16, 8].map((bits) => Math.round(capacity(44e9, bits) / 1e9)),
    [20, 40],
  );
  assert.deepEqual(onChips({ bandwidth: 1e12, memory: 44e9 }, { total: 100e9, active: 5e9, bits: 8 }), {
    chips: 3,
    rate: 200,
  });
});

test('errors compound between checks, and the break-even makes both lanes take as long', () => {
  const [fast, slow] = [
    { ttftMs: 10, rate: 100, success: 0.7 },
    { ttftMs: 100, rate: 10, success: 0.8 },
  ];
  const chain = { steps: 10, tokens: 10, toolMs: 500, checkMs: 1000 };
  assertNear(expectedMs(slow, chain, 10), 16_000 / 0.10737);
  assertNear(expectedMs(slow, chain, 1), 25_000 / 0.8);
  for (const span of [1, 10])
    assertNear(
      expectedMs({ ...fast, success: breakEven(fast, slow, chain, span) }, chain, span),
      expectedMs(slow, chain, span),
    );
  assert.deepEqual(
    [450, 100, 99].map((budget) => tokensWithin(slow, budget)),
    [4, 1, 0],
  );
});

test('a threshold is chosen without a look at the held-out half', () => {
  const row = (confidence, isRight) => [
    { work: { confidence }, isRight, lastMs: 10 },
    { isRight: true, lastMs: 50 },
  ];
  const { tuning, heldOut } = halves([row(0.22, false), row(0.1, false), row(0.5, true), row(0.9, false)]);
  const { threshold, scoreOn } = choose(perRequest(), tuning);
  assert.deepEqual([threshold, scoreOn(heldOut)], [0.25, { right: 1, all: 2, accuracy: 0.5, ms: 35 }]);
  assert.deepEqual(
    [35, 99].map((ms) => byChance({ right: 0, ms: 10 }, { right: 2, ms: 50 }, ms)),
    [1.25, 2],
  );
});

test('figures read as on the page, and a loss is called one', () => {
  assert.deepEqual([1.62, 1.02, 0.7].map(pace), ['1.6× as fast as', 'about as fast as', '30% slower than']);
  assert.deepEqual([230e6, 3.35e12, 21e15].map(bytes), ['230 MB', '3.35 TB', '21 PB']);
  assert.deepEqual([2.34, 999.6, 150_000, Infinity].map(duration), ['2.3 ms', '1.00 s', '2.50 min', 'over a year']);
});
