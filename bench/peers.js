// Measures Photofinish beside wllama and Transformers.js in one Chromium, and natively beside llama-bench.
// bench/run builds what it needs first. The tables go to stdout as Markdown.
//
//   node bench/peers.js [--case MODEL:FORMAT:THREADS …] [--part browser|native|start …] [--seconds N] [--chart FILE.svg]
//
// A format is int8, int4 or Q4_K_M, and the threads can be "all". --seconds is how long one comparison may go on, once
// it has had three rounds. --chart also draws the decode speeds.

import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';

import { openTrack } from './peers/browser.js';
import { chart } from './peers/chart.js';
import { raceNatively } from './peers/native.js';
import { raceInBrowser, timeStarts } from './peers/race.js';
import { installPeers, stockModel } from './peers/stock.js';
import { goals, speeds } from './peers/tables.js';

const CASES = [
  'distilgpt2:int8:1',
  'distilgpt2:int8:all',
  'distilgpt2:int4:1',
  'smollm2-135m:int8:all',
  'smollm2-135m:Q4_K_M:all',
  'granite-4.0-350m:int8:all',
];
const PARTS = ['browser', 'native', 'start'];

const { values: options } = parseArgs({
  options: {
    case: { type: 'string', multiple: true, default: CASES },
    part: { type: 'string', multiple: true, default: PARTS },
    seconds: { type: 'string', default: '60' },
    chart: { type: 'string' },
  },
});
const seconds = Number(options.seconds);
if (!(seconds > 0)) throw new Error('--seconds is a number above 0.');
if (!options.part.every((name) => PARTS.includes(name))) throw new Error(`--part is one of ${PARTS.join(', ')}.`);
if (options.chart && !options.part.includes('browser')) throw new Error('--chart needs --part browser.');

const notes = [`${cpus()[0].model}, ${cpus().length} cores.`, installPeers()];
/** @type {Map<string, import('./peers/stock.js').Model>} */
const models = new Map();
/** @type {import('./peers/tables.js').Result[]} */
const results = options.case.map((text) => {
  const [, id, format, count] = /^([^:]+):(int8|int4|Q4_K_M):([1-9]\d?|all)$/.exec(text) ?? [];
  if (!id) throw new Error(`A case is like ${CASES[0]}, not “${text}”.`);
  const model = models.get(id) ?? stockModel(id);
  const threads = Number(count) || Math.min(8, availableParallelism());
  models.set(id, model);
  return { model, format, threads, name: `${id} ${format}, ${threads} thread${threads > 1 ? 's' : ''}` };
});

if (options.part.includes('native')) for (const result of results) notes.push(await raceNatively(result, seconds));
const track = await openTrack();
try {
  notes.push(track.about, `The page is ${await track.pageKilobytes()} kB gzipped before a race.`);
  for (const result of options.part.includes('browser') ? results : []) {
    notes.push(...(await raceInBrowser(track, result, seconds)));
    console.error(speeds([result]), goals([result]));
  }
  const starts = options.part.includes('start') ? await timeStarts(track, results[0]) : '';
  console.log([[...new Set(notes)].join('\n'), speeds(results), goals(results), starts].join('\n\n'));
  if (options.chart) writeFileSync(options.chart, chart(results));
} finally {
  await track.close();
}
