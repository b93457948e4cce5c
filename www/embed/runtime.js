// Loads the Leptos module, once for all that use it.

/** @type {Promise<typeof import('../photofinish-page.js')> | undefined} */
let loading;

export function runtime() {
  loading ??= (async () => {
    const module = await import('../photofinish-page.js');
    await module.default();
    return module;
  })().catch((cause) => {
    loading = undefined;
    const needs =
      "It needs WebAssembly SIMD, CORS headers on its files, and 'wasm-unsafe-eval' in a Content-Security-Policy";
    throw new Error(
      `Photofinish did not load (${cause.message}). Check the connection and reload the page. ${needs}.`,
      { cause },
    );
  });
  return loading;
}
