// The models of the GPU benchmark: real shapes, and weights that anyone can make again from their names.

import { createCipheriv, createHash } from 'node:crypto';

/**
 * @typedef {object} Shape
 * @property {'gpt2' | 'llama'} family
 * @property {number} vocabulary
 * @property {number} width
 * @property {number} hidden
 * @property {number} layers
 * @property {number} heads
 * @property {number} kvHeads
 */
/** @typedef {{ name: string, checkpointName: string, rows: number, columns: number }} Matrix */

/** @type {Record<string, Shape>} */
export const SHAPES = {
  distilgpt2: { family: 'gpt2', vocabulary: 50_257, width: 768, hidden: 3072, layers: 6, heads: 12, kvHeads: 12 },
  'smollm2-360m': { family: 'llama', vocabulary: 49_152, width: 960, hidden: 2560, layers: 32, heads: 15, kvHeads: 5 },
  'llama-1b': { family: 'llama', vocabulary: 128_256, width: 2048, hidden: 8192, layers: 16, heads: 32, kvHeads: 8 },
  // For trying the bundle out.
  'tiny-gpt2': { family: 'gpt2', vocabulary: 600, width: 256, hidden: 512, layers: 2, heads: 4, kvHeads: 4 },
  'tiny-llama': { family: 'llama', vocabulary: 600, width: 256, hidden: 512, layers: 2, heads: 4, kvHeads: 2 },
};

export const CONTEXT = 1024;
export const EPSILON = 1e-5;
export const ROTARY_BASE = 1e4;
/** Every weight is a code times 2 to this power, which keeps logits near 1. Gains are 1, and biases 0. */
export const SCALE_EXPONENT = -11;
export const BLOCK = 32;

/**
 * By their names in GGUF and in a checkpoint. Those that a runtime may join lie side by side.
 * @param {Shape} shape
 * @returns {Matrix[]}
 */
export function matrices({ family, vocabulary, width, hidden, layers, heads, kvHeads }) {
  /** @typedef {[string, string, number, number][]} Table */
  const keys = (width / heads) * kvHeads;
  /** @type {Record<Shape['family'], [Table, string, Table]>} */
  const tables = {
    gpt2: [
      [
        ['token_embd', 'wte', vocabulary, width],
        ['position_embd', 'wpe', CONTEXT, width],
      ],
      'h',
      [
        ['attn_qkv', 'attn.c_attn', 3 * width, width],
        ['attn_output', 'attn.c_proj', width, width],
        ['ffn_up', 'mlp.c_fc', hidden, width],
        ['ffn_down', 'mlp.c_proj', width, hidden],
      ],
    ],
    llama: [
      [['token_embd', 'embed_tokens', vocabulary, width]],
      'layers',
      [
        ['attn_q', 'self_attn.q_proj', width, width],
        ['attn_k', 'self_attn.k_proj', keys, width],
        ['attn_v', 'self_attn.v_proj', keys, width],
        ['attn_output', 'self_attn.o_proj', width, width],
        ['ffn_gate', 'mlp.gate_proj', hidden, width],
        ['ffn_up', 'mlp.up_proj', hidden, width],
        ['ffn_down', 'mlp.down_proj', width, hidden],
      ],
    ],
  };
  const [all, prefix, ofLayer] = tables[family];
  for (let layer = 0; layer < layers; layer++) {
    for (const [name, other, rows, columns] of ofLayer)
      all.push([`blk.${layer}.${name}`, `${prefix}.${layer}.${other}`, rows, columns]);
  }
  return all.map(([name, checkpointName, rows, columns]) => ({ name, checkpointName, rows, columns }));
}

/**
 * Its signed 8-bit codes, row by row. A cipher is the fastest seeded noise that Node.js has.
 * @param {Matrix} matrix
 */
export function codes({ name, rows, columns }) {
  const noise = createCipheriv('aes-256-ctr', createHash('sha256').update(name).digest(), Buffer.alloc(16));
  return noise.update(Buffer.alloc(rows * columns));
}

/**
 * A byte-level vocabulary, in which a letter is one token. Every other token is a word with its number.
 * @param {Shape} shape
 */
export function vocabulary({ vocabulary }) {
  let stands = 256;
  const isPrinted = (/** @type {number} */ byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  const bytes = Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isPrinted(byte) ? byte : stands++));
  const words = Array.from({ length: vocabulary - 258 }, (_, index) => `Ġw${index + 257}`);
  return { tokens: [...bytes, 'Ġw', ...words, '<|endoftext|>'], merges: ['Ġ w'], end: vocabulary - 1 };
}

/**
 * The shape as a checkpoint's config.json.
 * @param {Shape} shape
 */
export function config({ family, vocabulary, width, hidden, layers, heads, kvHeads }) {
  const own = {
    gpt2: {
      n_embd: width,
      n_inner: hidden,
      n_layer: layers,
      n_head: heads,
      n_positions: CONTEXT,
      layer_norm_epsilon: EPSILON,
    },
    llama: {
      hidden_size: width,
      intermediate_size: hidden,
      num_hidden_layers: layers,
      num_attention_heads: heads,
      num_key_value_heads: kvHeads,
      max_position_embeddings: CONTEXT,
      rms_norm_eps: EPSILON,
      rope_theta: ROTARY_BASE,
    },
  };
  return { model_type: family, vocab_size: vocabulary, eos_token_id: vocabulary - 1, ...own[family] };
}
