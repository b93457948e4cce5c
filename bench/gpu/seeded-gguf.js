// Writes a shape's seeded weights as a Q8_0 file, which Photofinish and wllama both read.
// It takes seconds, where quantizing a checkpoint of that size would take minutes of the GPU machine's time.

import { appendFileSync, writeFileSync } from 'node:fs';

import { BLOCK, CONTEXT, EPSILON, ROTARY_BASE, SCALE_EXPONENT, codes, matrices, vocabulary } from './shapes.js';

/** @typedef {import('./shapes.js').Shape} Shape */
/** @typedef {{ name: string, type: number, sizes: number[], bytes: number, make: () => Buffer }} Tensor */

const ALIGNMENT = 32;
const F32 = 0;
const Q8_0 = 8;

const word = (/** @type {number} */ value) => Buffer.from(Uint32Array.of(value).buffer);
const long = (/** @type {number} */ value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (/** @type {string} */ value) => Buffer.concat([long(Buffer.byteLength(value)), Buffer.from(value)]);
const padding = (/** @type {number} */ bytes) => -bytes & (ALIGNMENT - 1);

// A value of the header, after the number of its type.
const count = (/** @type {number} */ value) => [word(4), word(value)];
const real = (/** @type {number} */ value) => [word(6), Buffer.from(Float32Array.of(value).buffer)];
const string = (/** @type {string} */ value) => [word(8), text(value)];
const strings = (/** @type {string[]} */ values) => [
  word(9),
  word(8),
  long(values.length),
  Buffer.concat(values.map(text)),
];

/** @param {Shape} shape */
function metadata(shape) {
  const { family, width, hidden, layers, heads, kvHeads } = shape;
  const { tokens, merges, end } = vocabulary(shape);
  const own = {
    gpt2: { 'attention.layer_norm_epsilon': real(EPSILON) },
    llama: {
      'attention.layer_norm_rms_epsilon': real(EPSILON),
      'attention.head_count_kv': count(kvHeads),
      'rope.freq_base': real(ROTARY_BASE),
    },
  };
  const sizes = {
    context_length: count(CONTEXT),
    embedding_length: count(width),
    feed_forward_length: count(hidden),
    block_count: count(layers),
  };
  const ofFamily = Object.entries({ ...sizes, 'attention.head_count': count(heads), ...own[family] });
  const ofTokenizer = {
    model: string('gpt2'),
    pre: string('gpt-2'),
    tokens: strings(tokens),
    merges: strings(merges),
    bos_token_id: count(end),
    eos_token_id: count(end),
  };
  return [
    [text('general.architecture'), ...string(family)],
    ...ofFamily.map(([key, value]) => [text(`${family}.${key}`), ...value]),
    ...Object.entries(ofTokenizer).map(([key, value]) => [text(`tokenizer.ggml.${key}`), ...value]),
  ];
}

/** @param {import('./shapes.js').Matrix} matrix */
function blocks(matrix) {
  const pairs = new Uint16Array(codes(matrix).buffer);
  const perBlock = BLOCK / 2;
  const count = (matrix.rows * matrix.columns) / BLOCK;
  const out = new Uint16Array(count * (perBlock + 1)).fill((15 + SCALE_EXPONENT) << 10);
  for (let block = 0, from = 0, to = 1; block < count; block++, to++) {
    for (let pair = 0; pair < perBlock; pair++) out[to++] = pairs[from++];
  }
  return Buffer.from(out.buffer);
}

/**
 * @param {Shape} shape
 * @returns {Tensor[]}
 */
function tensors(shape) {
  /** @type {(name: string, length: number, value: number) => Tensor} */
  const vector = (name, length, value) => ({
    name,
    type: F32,
    sizes: [length],
    bytes: 4 * length,
    make: () => Buffer.from(new Float32Array(length).fill(value).buffer),
  });
  const layers = Array.from({ length: shape.layers }, (_, layer) => `blk.${layer}.`);
  const norms = ['output_norm', ...layers.flatMap((layer) => [`${layer}attn_norm`, `${layer}ffn_norm`])].map(
    (name) => ({ name, rows: shape.width }),
  );
  const biased =
    shape.family === 'gpt2' ? [...norms, ...matrices(shape).filter(({ name }) => name.startsWith('blk.'))] : [];
  return [
    ...norms.map(({ name, rows }) => vector(`${name}.weight`, rows, 1)),
    ...biased.map(({ name, rows }) => vector(`${name}.bias`, rows, 0)),
    ...matrices(shape).map((matrix) => {
      const { name, rows, columns } = matrix;
      return {
        name: `${name}.weight`,
        type: Q8_0,
        sizes: [columns, rows],
        bytes: ((rows * columns) / BLOCK) * (BLOCK + 2),
        make: () => blocks(matrix),
      };
    }),
  ];
}

/**
 * @param {Shape} shape
 * @param {string} path
 */
export function writeGguf(shape, path) {
  const entries = metadata(shape);
  const all = tensors(shape);
  const parts = [Buffer.from('GGUF'), word(3), long(all.length), long(entries.length), ...entries.flat()];
  let offset = 0;
  for (const { name, type, sizes, bytes } of all) {
    parts.push(text(name), word(sizes.length), ...sizes.map(long), word(type), long(offset));
    offset += bytes + padding(bytes);
  }
  writeFileSync(path, '');
  for (const make of [() => Buffer.concat(parts), ...all.map(({ make }) => make)]) {
    const bytes = make();
    for (const piece of [bytes, Buffer.alloc(padding(bytes.length))]) appendFileSync(path, piece);
  }
}
