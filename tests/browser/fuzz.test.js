// The parsers that are written in JavaScript, on seeded mutations. crates/fuzz does the same for those in Rust.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { PARSERS, mutator } from './parsers.js';

const HANG_MS = 20_000;
const MOST_BYTES = 1e9;

for (const [name, { parse, rounds, good }] of Object.entries(PARSERS)) {
  test(`mutations of a good ${name} are read or refused`, async (t) => {
    const counts = [0, 0];
    const mutate = mutator(1);
    for (let round = 0; round < rounds; round++) {
      const text = mutate(good);
      const began = Date.now();
      const isAccepted = await (async () => parse(text))().catch((error) =>
        assert.fail(`${error.stack} on ${JSON.stringify(text)}`),
      );
      assert.ok(Date.now() - began < HANG_MS && (round % 500 || process.memoryUsage.rss() < MOST_BYTES), text);
      counts[Number(isAccepted)]++;
    }
    t.diagnostic(`${name}: ${counts[1]} accepted and ${counts[0]} refused`);
    assert.ok(counts.every(Boolean));
  });
}
