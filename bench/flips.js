// Sets each precision's mean KL beside the share of f32's right answers that it turns wrong. The words "negligible",
// "noticeable" and "severe" go by this. A row asks for the next word of a text.
//
//   node bench/flips.js [MODEL …]

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { photofinish } from '../tests/browser/rig/paths.js';
import { prose } from './inputs.js';
import { markdown } from './peers/results.js';

const PRECISIONS = ['int8', 'int6', 'int5', 'int4', 'mxfp4'];
const ROWS = 400;
const PROMPT_WORDS = 10;

/** @param {string[]} args */
function report(...args) {
  const { status, stdout, stderr } = photofinish(...args, '--json');
  if (status !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}

const scratch = mkdtempSync(join(tmpdir(), 'photofinish-'));
const [set, text] = ['set.jsonl', 'text.txt'].map((name) => join(scratch, name));
const words = prose(1500).split(' ');
const rows = words
  .map((expected, at) => ({ prompt: words.slice(at - PROMPT_WORDS, at).join(' '), expected }))
  .filter(({ prompt, expected }, at) => prompt && at % 3 === 0 && /^\w+$/.test(expected))
  .slice(0, ROWS);
writeFileSync(set, rows.map((row) => JSON.stringify(row)).join('\n'));
writeFileSync(text, prose(450));

const found = [];
try {
  for (const model of process.argv.length > 2 ? process.argv.slice(2) : ['distilgpt2', 'smollm2-135m']) {
    const { lanes } = report('eval', '--model', model, '--set', set, '--max-tokens', '2', '--fast', PRECISIONS.join());
    for (const [lane, precision] of PRECISIONS.entries()) {
      const kl = report('compare', '--model', model, '--text', text, '--fast', precision).mean_kl;
      found.push({
        name: `${model} ${precision}`,
        kl,
        flips: lanes[lane].right_to_wrong.length,
        of: lanes.at(-1).right,
      });
    }
  }
} finally {
  rmSync(scratch, { recursive: true });
}
const lines = found
  .sort((one, other) => one.kl - other.kl)
  .map(({ name, kl, flips, of }) => [
    name,
    kl.toPrecision(2),
    `${flips} of ${of}`,
    `${((100 * flips) / of).toFixed(0)}%`,
  ]);
console.log(markdown(['Lane', 'Mean KL', 'Right answers turned wrong', 'Share'], 1, lines));
