// Prints the quality table: every catalog model in every format, ours beside llama.cpp's.
//
//   node bench/quality.js --text FILE [--model ID …]
//
// It needs the command from `cargo build --profile quick -p photofinish-cli`, and llama.cpp on the PATH.

import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { catalog } from '../scripts/catalog.js';
import { WINDOW, find, llama, ours, score } from './scoring.js';

const { values: options } = parseArgs({
  options: {
    text: { type: 'string' },
    model: { type: 'string', multiple: true, default: catalog().map(({ id }) => id) },
  },
});
const { text } = options;
if (!text) throw new Error('Give the text to score with --text FILE.');

// llama-quantize has MXFP4 only for mixtures of experts, so the other matrices are given it by name.
const MXFP4 = ['--tensor-type', 'blk\\..*=mxfp4'];
const FORMATS = [
  { name: 'int8 (Q8_0)', ours: ['int8'], flags: [], theirs: 'Q8_0' },
  { name: 'int4 (Q4_0)', ours: ['int4'], flags: [], theirs: 'Q4_0' },
  { name: 'MXFP4', ours: ['mxfp4'], flags: MXFP4, theirs: 'Q8_0' },
  { name: 'int4, every matrix', only: 'distilgpt2', ours: ['int4', '--pure'], flags: ['--pure'], theirs: 'Q4_0' },
  {
    name: 'MXFP4, every matrix',
    only: 'distilgpt2',
    ours: ['mxfp4', '--pure'],
    flags: [...MXFP4, '--token-embedding-type', 'mxfp4'],
    theirs: 'Q8_0',
  },
];

const folder = mkdtempSync(join(tmpdir(), 'photofinish-quality-'));
const [full, logits, own, theirs] = ['f32.gguf', 'logits', 'ours.gguf', 'theirs.gguf'].map((name) =>
  join(folder, name),
);
const megabytes = (/** @type {string} */ file) => (statSync(file).size / 1e6).toFixed(0);
const windows = ['-c', `${WINDOW}`, '-b', `${WINDOW}`, '--kl-divergence-base', logits];
try {
  console.log('| Model | Format | MB | llama.cpp | Mean KL | llama.cpp | Same top token | llama.cpp |');
  console.log('|---|---|--:|--:|--:|--:|--:|--:|');
  for (const model of options.model) {
    ours('quantize', '--model', model, '--precision', 'f32', '--out', full);
    const chunks = find(llama('perplexity', '-m', full, '-f', text, ...windows), /over (\d+) chunks/);
    console.log(`| ${model} | f32 | ${megabytes(full)} | | 0 | | 100% | |`);
    for (const format of FORMATS.filter(({ only = model }) => only === model)) {
      llama('quantize', ...format.flags, full, theirs, format.theirs);
      const said = llama('perplexity', '-m', theirs, ...windows, '--kl-divergence');
      ours('quantize', '--model', model, '--out', own, '--precision', ...format.ours);
      const found = score(own, model, text, format.ours[0]);
      if (found.tokens !== chunks * (WINDOW / 2 - 1)) throw new Error('The two programs scored different tokens.');
      const kls = [found.mean_kl, find(said, /Mean\s+KLD:\s+(\S+)/)].map((kl) => kl.toPrecision(2));
      const shares = [found.top1_agreement * 100, find(said, /Same top p:\s+(\S+)/)].map(
        (share) => `${share.toFixed(1)}%`,
      );
      console.log(`| | ${[format.name, megabytes(own), megabytes(theirs), ...kls, ...shares].join(' | ')} |`);
    }
    console.error(`${model}: ${chunks * (WINDOW / 2 - 1)} scored tokens`);
  }
} finally {
  rmSync(folder, { recursive: true });
}
