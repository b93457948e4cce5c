// Transformers.js, embedding a message. The regression that would follow is left out, in its favour.

import { openLibrary } from './transformers.js';

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, precision, backend, threads }) {
  const { pipeline } = await openLibrary(backend, threads);
  const embed = await pipeline('feature-extraction', model, { dtype: precision, device: 'wasm' });
  return {
    async write(prompt) {
      await embed(prompt, { pooling: 'mean', normalize: true });
      return { promptTokens: NaN, tokens: 1, text: '', decodeMs: 0 };
    },
  };
}
