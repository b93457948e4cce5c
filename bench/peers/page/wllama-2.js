// wllama 2.3.1, which has ggml's SIMD kernels.

import { streamed } from './stream.js';

const PACKAGE = '/packages/wllama-2/esm';

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, precision, threads, context, settings }) {
  const { Wllama } = await import(`${PACKAGE}/index.min.js`);
  const modules = ['single-thread/wllama.wasm', 'multi-thread/wllama.wasm'].map((name) => [name, `${PACKAGE}/${name}`]);
  const wllama = new Wllama(Object.fromEntries(modules), { suppressNativeLog: true });
  const options = { n_threads: threads, n_ctx: context, n_batch: context, ...settings };
  await wllama.loadModelFromUrl(`${location.origin}/stock/${model}/${precision}.gguf`, options);
  if (wllama.isMultithread() !== threads > 1) throw new Error('it took another count of threads');
  /** @type {(prompt: string, nPredict: number, onNewToken: () => void) => Promise<string>} */
  const complete = (prompt, nPredict, onNewToken) =>
    wllama.createCompletion(prompt, {
      nPredict,
      onNewToken,
      useCache: false,
      sampling: { temp: 0, top_k: 1, penalty_repeat: 1 },
    });
  return {
    write: (prompt, tokens) => streamed(async (onToken) => ({ text: await complete(prompt, tokens, onToken) })),
  };
}
