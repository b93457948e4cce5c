// Lays out a shape's seeded weights for Transformers.js, around the graph that the bundle carries.

import { appendFileSync, cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { codes, config, matrices, vocabulary } from './shapes.js';

/**
 * @param {import('./shapes.js').Shape} shape
 * @param {string} graph The file that seeded_onnx.py made.
 * @param {string} folder
 */
export function writeOnnx(shape, graph, folder) {
  const { tokens, merges } = vocabulary(shape);
  const byteLevel = { type: 'ByteLevel', add_prefix_space: false, use_regex: true };
  const model = { type: 'BPE', vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges };
  const files = {
    'config.json': { ...config(shape), 'transformers.js_config': { use_external_data_format: true } },
    'tokenizer.json': {
      added_tokens: [],
      normalizer: null,
      pre_tokenizer: byteLevel,
      post_processor: null,
      decoder: byteLevel,
      model,
    },
    'tokenizer_config.json': { tokenizer_class: 'GPT2Tokenizer' },
  };
  mkdirSync(join(folder, 'onnx'), { recursive: true });
  for (const [name, json] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(json));
  const path = join(folder, 'onnx/model_quantized.onnx');
  cpSync(graph, path);
  writeFileSync(`${path}_data`, '');
  for (const matrix of matrices(shape)) {
    // ONNX Runtime counts its codes from -128.
    const words = new Int32Array(codes(matrix).buffer);
    for (let index = 0; index < words.length; index++) words[index] ^= 0x80808080;
    appendFileSync(`${path}_data`, Buffer.from(words.buffer));
  }
}
