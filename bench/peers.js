// Measures Photofinish beside wllama and Transformers.js in one Chromium, and natively beside llama-bench.
// bench/run builds what it needs first. The tables go to stdout as Markdown.
//
//   node bench/peers.js [--model ID …] [--precision P …] [--part cpu|gpu|native …] [--rounds N] [--tokens N]
//                       [--patience SECONDS] [--out FILE] [--software-gpu] [--browser-arg=FLAG …]
//
// --patience: once a peer has spent this long on one prompt of a case, later rounds leave that prompt out.
// --out is rewritten as results come, since a whole run takes over an hour on two cores.
// --software-gpu runs the WebGPU cases on a software adapter, which shows only that they work.

import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';

import { openTrack } from './peers/browser.js';
import { goals } from './peers/goals.js';
import { raceNatively } from './peers/native.js';
import { table } from './peers/results.js';
import { installPeers, stockModel } from './peers/stock.js';

/** @typedef {import('./peers/results.js').Row} Row */

const { values: options } = parseArgs({
  options: {
    model: { type: 'string', multiple: true, default: ['distilgpt2', 'smollm2-135m'] },
    precision: { type: 'string', multiple: true, default: ['int8', 'f32', 'int4'] },
    part: { type: 'string', multiple: true, default: ['cpu', 'gpu', 'native'] },
    rounds: { type: 'string', default: '3' },
    tokens: { type: 'string', default: '128' },
    patience: { type: 'string', default: 'Infinity' },
    out: { type: 'string' },
    'software-gpu': { type: 'boolean' },
    'browser-arg': { type: 'string', multiple: true },
  },
});
const [rounds, tokens, patience] = [options.rounds, options.tokens, options.patience].map(Number);
for (const [is, rule] of [
  [Number.isInteger(rounds) && rounds >= 1, '--rounds is a whole number from 1'],
  [Number.isInteger(tokens) && tokens >= 2 && tokens <= 500, '--tokens is a whole number from 2 to 500'],
  [patience > 0, '--patience is a number of seconds above 0'],
  [options.precision.every((name) => ['int8', 'int4', 'f32'].includes(name)), '--precision is int8, int4 or f32'],
  [options.part.every((name) => ['cpu', 'gpu', 'native'].includes(name)), '--part is cpu, gpu or native'],
]) {
  if (!is) throw new Error(`${rule}.`);
}
const threadCounts = [...new Set([1, availableParallelism()])];

/** @type {Row[]} */
const rows = [];
const notes = [`${cpus()[0].model}, ${cpus().length} cores.`, installPeers()];
const models = options.model.map(stockModel);

function report() {
  const rank = (/** @type {Row} */ row) =>
    options.model.indexOf(row.model) * 3 + options.precision.indexOf(row.precision);
  const sorted = rows.toSorted((one, other) => rank(one) - rank(other));
  const failures = rows
    .filter((row) => row.failure)
    .map((row) => `${row.runtime} did not run ${row.model} in ${row.precision} (${row.place}): ${row.failure}\n`);
  const text = `${notes.join(' ')}\n\n${table(sorted)}\n${goals(sorted, models, tokens)}\n${failures.join('')}`;
  if (options.out) writeFileSync(options.out, text);
  return text;
}

if (options.part.includes('native')) {
  const native = raceNatively(models, options.precision, threadCounts, rounds);
  rows.push(...native.rows);
  notes.push(native.about);
}
for (const backend of /** @type {const} */ (['cpu', 'gpu']).filter((part) => options.part.includes(part))) {
  const track = await openTrack(models, backend, { tokens, patienceMs: patience * 1000, args: options['browser-arg'] });
  try {
    notes.push(track.about);
    if (backend === 'cpu')
      notes.push(`The page is ${await track.pageKilobytes()} kB gzipped before a race (goal: under 350).`);
    if (backend === 'gpu' && !(track.adapter === 'hardware' || (track.adapter && options['software-gpu']))) continue;
    for (const precision of options.precision) {
      for (const model of models) {
        const groups = (backend === 'gpu' ? [1] : threadCounts).map((threads) => track.rows(model, precision, threads));
        await track.fillCaches(groups);
        for (let round = 0; round < rounds; round++) {
          for (const group of groups) {
            for (const place of group.keys()) await track.run(group[(place + round) % group.length]);
          }
        }
        await track.checkAnswers(groups.flat());
        rows.push(...groups.flat());
        report();
      }
    }
  } finally {
    await track.close();
  }
}

console.log(report());
process.exitCode = rows.some((row) => row.failure && row.runtime === 'Photofinish') ? 1 : 0;
