// Photofinish, through its public API.

import { streamed } from './stream.js';

const API = '/dist/api.js';

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, precision, backend, threads }) {
  const url = `${location.origin}/stock/${model}/${precision}.gguf`;
  const options = { model: url, precision: precision.replace('Q4_K_M', 'int4'), backend, threads };
  const lane = await (await import(API)).load(options);
  return { write: (prompt, maxTokens) => streamed((onToken) => lane.generate({ prompt, maxTokens, onToken })) };
}
