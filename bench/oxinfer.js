// Races Photofinish against oxinfer's browser module on a Qwen3.5 model, both as WebAssembly in Node.js.
//
//   node bench/oxinfer.js OXINFER.wasm MODEL_FOLDER
//
// bench/peers/seeded_qwen.py makes a model. In the source of the crate oxinfer 0.0.7, this makes the module:
//
//   RUSTFLAGS='-C target-feature=+simd128 --cfg getrandom_backend="custom"' cargo rustc --release --lib \
//     --crate-type cdylib --target wasm32-unknown-unknown --no-default-features --features web

import { readFileSync, readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

import { DIST } from '../scripts/builds.js';
import { markdown, ratioCell, spread, takeTurns } from './peers/results.js';

const [modulePath, folder] = process.argv.slice(2);
const PROMPT = 'It was the last race of the season, and';
const TOKENS = 16;
/** Our precisions, and oxinfer's number for the like of each. */
const PRECISIONS = { int8: 1, int4: 2 };

/**
 * Returns what times an answer, in tokens per second. Its browser module has one thread.
 * @param {number} quant
 */
async function loadOxinfer(quant) {
  const module = await WebAssembly.compile(readFileSync(modulePath));
  const env = Object.fromEntries(WebAssembly.Module.imports(module).map(({ name }) => [name, () => 0]));
  /** @type {any} */
  const { exports: peer } = await WebAssembly.instantiate(module, { env });
  const put = (/** @type {Buffer} */ bytes) => {
    const address = peer.web_alloc(bytes.length) >>> 0;
    new Uint8Array(peer.memory.buffer).set(bytes, address);
    return [address, bytes.length];
  };
  const text = (/** @type {string} */ words) => put(Buffer.from(words));
  for (const name of readdirSync(folder))
    peer.web_put_file(...text(`/model/${name}`), ...put(readFileSync(join(folder, name))));
  if (peer.web_load(...text('/model'), quant, 0, 0) < 0) throw new Error('oxinfer did not load the model.');
  return async () => {
    peer.web_reset();
    peer.web_chat_turn(...text('A'), 0, 0, 0, TOKENS + 1);
    const began = performance.now();
    for (let token = 0; token < TOKENS; token++) if (peer.web_next() < 0) throw new Error('oxinfer ended early.');
    return (TOKENS * 1000) / (performance.now() - began);
  };
}

const { load } = await import(pathToFileURL(join(DIST, 'embed.js')).href);
const lines = [];
for (const [precision, quant] of Object.entries(PRECISIONS)) {
  const lanes = [
    await load({ model: folder, precision, threads: 1 }),
    await load({ model: folder, precision, threads: 2 }),
  ];
  const [one, two] = lanes.map(
    (lane) => async () => (await lane.generate({ prompt: PROMPT, maxTokens: TOKENS + 1 })).decodeTokensPerS,
  );
  const sides = { peer: await loadOxinfer(quant), one, two };
  for (const warmUp of Object.values(sides)) await warmUp();
  const rounds = await takeTurns(sides, 12);
  const ours = [rounds.one, rounds.two].flatMap((rates) => [spread(rates), ratioCell(rates, rounds.peer, 2)]);
  lines.push([precision, spread(rounds.peer), ...ours]);
  for (const lane of lanes) lane.dispose();
}
const headings = ['Tokens/s', 'oxinfer', 'Ours, 1 thread', 'Ratio', 'Ours, 2 threads', 'Ratio'];
console.log(`${cpus()[0].model}. Node.js ${process.version}.\n\n${markdown(headings, 1, lines)}`);
