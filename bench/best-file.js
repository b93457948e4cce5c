// Prints the table of `quantize --max-mb` beside llama.cpp's recipes, each at that recipe's size.
//
//   node bench/best-file.js --calibration FILE --text FILE [--text FILE …] [--model ID] [--recipe NAME …] [--keep FOLDER]
//
// It needs the command from `cargo build --profile quick -p photofinish-cli`, and llama.cpp on the PATH.

import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, parse } from 'node:path';
import { parseArgs } from 'node:util';

import { WINDOW, llama, ours, score } from './scoring.js';

const { values: options } = parseArgs({
  options: {
    calibration: { type: 'string' },
    text: { type: 'string', multiple: true },
    model: { type: 'string', default: 'smollm2-135m' },
    recipe: { type: 'string', multiple: true, default: ['IQ4_NL', 'Q4_K_M', 'Q5_K_M'] },
    keep: { type: 'string' },
  },
});
const { calibration, text: texts, model } = options;
if (!calibration || !texts) throw new Error('Give --calibration FILE, and each text to score with --text FILE.');

const folder = options.keep ?? mkdtempSync(join(tmpdir(), 'photofinish-best-file-'));
const [full, matrix] = ['f32.gguf', 'importance.gguf'].map((name) => join(folder, name));
const row = (/** @type {string[]} */ ...cells) => console.log(`| ${cells.join(' | ')} |`);
const megabytes = (/** @type {string} */ file) => statSync(file).size / 1e6;
try {
  mkdirSync(folder, { recursive: true });
  ours('quantize', '--model', model, '--precision', 'f32', '--out', full);
  llama('imatrix', '-m', full, '-f', calibration, '-c', `${WINDOW}`, '-b', `${WINDOW}`, '--no-ppl', '-o', matrix);
  row('Recipe', 'MB', ...texts.flatMap((text) => [`KL on ${parse(text).name}`, 'llama.cpp']), 'Seconds');
  for (const recipe of options.recipe) {
    const [own, theirs] = ['ours', 'theirs'].map((maker) => join(folder, `${maker}-${recipe}.gguf`));
    llama('quantize', '--imatrix', matrix, full, theirs, recipe);
    const start = performance.now();
    ours('quantize', '--model', model, '--max-mb', `${megabytes(theirs)}`, '--calibration', calibration, '--out', own);
    const seconds = (performance.now() - start) / 1000;
    const kls = texts.flatMap((text) => [own, theirs].map((file) => score(file, model, text).mean_kl.toPrecision(2)));
    row(recipe, megabytes(theirs).toFixed(1), ...kls, seconds.toFixed(0));
  }
} finally {
  if (!options.keep) rmSync(folder, { recursive: true });
}
