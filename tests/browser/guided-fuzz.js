// Fuzzes one of the JavaScript parsers for scripts/fuzz, and keeps each input that takes a new way through www/.
// V8's own block coverage guides it, since Jazzer.js does not run on Debian 12's C library.
// Usage: node guided-fuzz.js PARSER SECONDS CORPUS

import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { join } from 'node:path';

const MOST_LENGTH = 20_000;

const [name, seconds, folder] = process.argv.slice(2);
const session = new Session();
session.connect();
await session.post('Profiler.enable');
await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
// Only code that is compiled from here on counts its blocks.
const { PARSERS, mutator } = await import('./parsers.js');

const { parse, good } = PARSERS[name];
const seen = new Set();

/** Whether the text runs a block for the first time, or a number of times that is new to within a factor of two. */
async function isNew(text) {
  try {
    await parse(text);
  } catch (cause) {
    throw new Error(`${name} fails on ${JSON.stringify(text)}`, { cause });
  }
  const before = seen.size;
  const { result } = await session.post('Profiler.takePreciseCoverage');
  for (const { url, functions } of result.filter(({ url }) => url.includes('/www/'))) {
    for (const { startOffset, count } of functions.flatMap(({ ranges }) => ranges))
      seen.add(`${url} ${startOffset} ${Math.clz32(count)}`);
  }
  return seen.size > before;
}

const corpus = [good, ...readdirSync(folder).map((file) => JSON.parse(readFileSync(join(folder, file), 'utf8')))];
for (const text of corpus) await isNew(text);
const mutate = mutator(1 + (Date.now() % 2 ** 30));
const end = Date.now() + seconds * 1000;
let runs = 0;
for (; Date.now() < end; runs++) {
  const text = mutate(corpus[runs % corpus.length]).slice(0, MOST_LENGTH);
  if (await isNew(text)) writeFileSync(join(folder, `${corpus.push(text)}`), JSON.stringify(text));
}
console.log(`#${runs}\tDONE   ft: ${seen.size} corp: ${corpus.length}`);
