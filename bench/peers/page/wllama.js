// wllama, on the GGUF files that `photofinish quantize` writes.

import { streamed } from './stream.js';

const PACKAGE = '/packages/@wllama/wllama/esm';

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, precision, backend, threads, context, settings }) {
  const { Wllama } = await import(`${PACKAGE}/index.min.js`);
  let said = '';
  const note = (/** @type {unknown[]} */ ...words) => (said += `${words.join(' ')}\n`);
  const logging =
    backend === 'gpu' ? { logger: { debug: note, log: note, warn: note, error: note } } : { suppressNativeLog: true };
  const wllama = new Wllama({ default: `${PACKAGE}/wasm/wllama.wasm` }, logging);
  await wllama.loadModelFromUrl(`${location.origin}/stock/${model}/${precision}.gguf`, {
    n_threads: threads,
    n_ctx: context,
    n_parallel: 1,
    n_gpu_layers: backend === 'gpu' ? 999 : 0,
    ...settings,
  });
  // It would quietly run on the CPU.
  if (backend === 'gpu' && !/WebGPU.* model buffer size/.test(said))
    throw new Error('it did not take the GPU, where it needs shader-f16');
  if (wllama.getNumThreads() !== threads) throw new Error(`it took ${wllama.getNumThreads()} threads`);
  return {
    write: (prompt, tokens) =>
      streamed(async (onToken) => {
        const options = { prompt, max_tokens: tokens, temperature: 0, ignore_eos: true, cache_prompt: false };
        const written = { text: '', promptTokens: NaN, tokens: NaN };
        const onData = (/** @type {any} */ { choices: [choice], timings }) => {
          if (choice?.text) onToken();
          written.text += choice?.text ?? '';
          if (timings) [written.promptTokens, written.tokens] = [timings.prompt_n, timings.predicted_n];
        };
        await wllama.createCompletion({ ...options, stream: true, onData });
        return written;
      }),
  };
}
