// Loads one of our WebAssembly modules, once for all that use it.

/**
 * A load that fails is tried again by the next call.
 * @template {{ default(options?: any): Promise<unknown> }} Module
 * @param {() => Promise<Module>} importIt
 * @param {() => unknown} [bytes] Its WebAssembly, where that cannot be fetched.
 */
export function lazyModule(importIt, bytes) {
  /** @type {Promise<Module> | undefined} */
  let loading;
  const start = async () => {
    const module = await importIt();
    await module.default(bytes && { module_or_path: bytes() });
    return module;
  };
  return () =>
    (loading ??= start().catch((cause) => {
      loading = undefined;
      const needs =
        "It needs WebAssembly SIMD, CORS headers on its files, and 'wasm-unsafe-eval' in a Content-Security-Policy";
      throw new Error(
        `Photofinish did not load (${cause.message}). Check the connection and reload the page. ${needs}.`,
        { cause },
      );
    }));
}
