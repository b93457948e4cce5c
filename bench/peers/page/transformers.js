// Transformers.js, on the files that export_onnx.py writes.

const PACKAGES = '/packages';
/** @type {Record<string, string>} */
const DATA_TYPES = { int8: 'q8', int4: 'q4', Q4_K_M: 'q4', f32: 'fp32' };

/**
 * @param {'cpu' | 'gpu'} backend
 * @param {number} threads
 */
export async function openLibrary(backend, threads) {
  const library = await import(`${PACKAGES}/@huggingface/transformers/dist/transformers.min.js`);
  const { env } = library;
  Object.assign(env, { allowLocalModels: false, remoteHost: location.origin, remotePathTemplate: 'stock/{model}/' });
  // By default it fetches the build for WebGPU from a CDN. On the CPU, the plain one is smaller and faster.
  const runtime = `${location.origin}${PACKAGES}/onnxruntime-web/dist/ort-wasm-simd-threaded${backend === 'gpu' ? '.asyncify' : ''}`;
  Object.assign(env.backends.onnx.wasm, {
    numThreads: threads,
    wasmPaths: { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` },
  });
  return library;
}

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, precision, backend, threads }) {
  const { AutoModelForCausalLM, AutoTokenizer } = await openLibrary(backend, threads);
  const [tokenizer, network] = await Promise.all([
    AutoTokenizer.from_pretrained(model),
    AutoModelForCausalLM.from_pretrained(model, {
      dtype: DATA_TYPES[precision],
      device: backend === 'gpu' ? 'webgpu' : 'wasm',
    }),
  ]);
  return {
    async write(prompt, tokens) {
      const began = performance.now();
      const inputs = tokenizer(prompt);
      /** @type {number[]} The prompt arrives first. */
      const arrivals = [];
      const streamer = { put: () => arrivals.push(performance.now()), end() {} };
      const all = await network.generate({
        ...inputs,
        min_new_tokens: tokens,
        max_new_tokens: tokens,
        do_sample: false,
        streamer,
      });
      const promptTokens = inputs.input_ids.dims[1];
      const ids = all.tolist()[0].slice(promptTokens);
      return {
        promptTokens,
        tokens: ids.length,
        text: tokenizer.decode(ids),
        decodeMs: arrivals[ids.length] - arrivals[1],
        ttftMs: arrivals[1] - began,
      };
    },
  };
}
