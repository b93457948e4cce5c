// Prints the quality table: each of our precisions beside the best of llama.cpp's recipes that is no larger.
//
//   node bench/quality.js --calibration FILE --text FILE [--model ID …]
//
// It needs the command from `cargo build --profile quick -p photofinish-cli`, and llama.cpp on the PATH.

import { parseArgs } from 'node:util';

import { megabytes, ours, row, score, withPeer } from './scoring.js';

const { values: options } = parseArgs({
  options: {
    calibration: { type: 'string' },
    text: { type: 'string' },
    model: { type: 'string', multiple: true, default: ['distilgpt2', 'smollm2-135m'] },
  },
});
const { calibration, text } = options;
if (!calibration || !text) throw new Error('Give --calibration FILE, and the text to score with --text FILE.');

const RECIPES = 'Q8_0 Q6_K Q5_K_M Q5_K_S Q4_K_M Q4_K_S IQ4_NL IQ4_XS Q3_K_M Q3_K_S Q2_K'.split(' ');
/** A recipe may be this much larger than our file, and so many of the largest that fit are scored. */
const ALLOWANCE = 1.02;
const TRIED = 2;

row('Model', 'Precision', 'MB', 'Mean KL', 'Same top token', 'llama.cpp', 'MB', 'Mean KL', 'Same top token');
for (const model of options.model) {
  withPeer(model, calibration, undefined, (peer) => {
    const judge = peer.judge(text);
    const own = peer.path('ours.gguf');
    const scores = new Map();
    const recipes = RECIPES.map((name) => ({ name, file: peer.make(name) }));
    recipes.sort((one, other) => megabytes(other.file) - megabytes(one.file));
    for (const precision of ['int8', 'int6', 'int5', 'int4', 'mxfp4']) {
      ours('quantize', '--model', model, '--out', own, '--precision', precision);
      const found = score(own, model, text, precision);
      const fitting = recipes.filter(({ file }) => megabytes(file) <= megabytes(own) * ALLOWANCE).slice(0, TRIED);
      const tried = (fitting.length ? fitting : recipes.slice(-1)).map(({ name, file }) => {
        scores.set(name, scores.get(name) ?? judge(file));
        return { name, file, ...scores.get(name) };
      });
      const [best] = tried.sort((one, other) => one.kl - other.kl);
      if (found.tokens !== best.tokens) throw new Error('The two programs scored different tokens.');
      /** @type {(file: string, kl: number, sameTop: number) => string[]} */
      const cells = (file, kl, sameTop) => [
        megabytes(file).toFixed(0),
        kl.toPrecision(2),
        `${(sameTop * 100).toFixed(1)}%`,
      ];
      row(
        model,
        precision,
        ...cells(own, found.mean_kl, found.top1_agreement),
        best.name,
        ...cells(best.file, best.kl, best.sameTop),
      );
    }
  });
}
