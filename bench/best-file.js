// Prints the table of `quantize --max-mb` beside llama.cpp's recipes, each at that recipe's size.
//
//   node bench/best-file.js --calibration FILE --text FILE [--text FILE …] [--model ID] [--recipe NAME …] [--keep FOLDER]
//
// It needs the command from `cargo build --profile quick -p photofinish-cli`, and llama.cpp on the PATH.

import { parse } from 'node:path';
import { parseArgs } from 'node:util';

import { megabytes, ours, row, withPeer } from './scoring.js';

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

withPeer(model, calibration, options.keep, (peer) => {
  const pairs = options.recipe.map((name) => ({ name, own: peer.path(`ours-${name}.gguf`), theirs: peer.make(name) }));
  const sizes = pairs.flatMap(({ own, theirs }) => ['--max-mb', `${megabytes(theirs)}`, '--out', own]);
  const start = performance.now();
  console.error(ours('quantize', '--model', model, '--calibration', calibration, ...sizes));
  console.error(`The search took ${((performance.now() - start) / 1000).toFixed(0)} s.`);
  row('Recipe', 'MB', ...texts.flatMap((text) => [`KL on ${parse(text).name}`, 'llama.cpp']));
  const judges = texts.map(peer.judge);
  for (const { name, own, theirs } of pairs) {
    const kls = judges.flatMap((judge) => [own, theirs].map((file) => judge(file).kl.toPrecision(2)));
    row(name, megabytes(theirs).toFixed(1), ...kls);
  }
});
