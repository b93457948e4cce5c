// The parsers that are written in JavaScript, on seeded mutations. crates/fuzz does the same for those in Rust.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { PARSERS } from './parsers.js';

const WORDS = [
  'null',
  'true',
  '[]',
  '{}',
  '""',
  '-1',
  '1e999',
  '4294967296',
  '\ud800',
  '👍',
  '\0',
  '\n',
  '\r',
  '"',
  ',',
  ';',
  ':',
  '=',
  '%',
  '#',
  '&',
  '@',
  '<',
  '__proto__',
];
const HANG_MS = 20_000;
const MOST_BYTES = 1e9;

for (const [name, { parse, rounds, good }] of Object.entries(PARSERS)) {
  test(`mutations of a good ${name} are read or refused`, async (t) => {
    const counts = [0, 0];
    let state = 1;
    const below = (count) => (state = (state * 48_271) % (2 ** 31 - 1)) % count;
    for (let round = 0; round < rounds; round++) {
      const parts = good.match(/"[^"]*"|[\w.]+|[^]/g);
      for (let changes = 1 + below(3); changes > 0; changes--) {
        const other = parts[below(parts.length)] ?? '';
        parts.splice(
          below(parts.length || 1),
          [0, 1, 1, below(9)][below(4)],
          ['', WORDS[below(WORDS.length)], WORDS[below(WORDS.length)], other, other.repeat(300)][below(5)],
        );
      }
      const [text, began] = [parts.join(''), Date.now()];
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
