// Starts the GPU's worker, and makes up for what wgpu and burn lack in a browser.

import { reuseBindGroups } from './bind-groups.js';

const TIMESTAMPS = 'timestamp-query';

/**
 * Asks for subgroups, and notes the maker and model of the adapter. wgpu has no way to do either.
 * @param {GPUAdapter} adapter
 */
function assistRequest(adapter) {
  const { features } = adapter;
  const request = adapter.requestDevice.bind(adapter);
  adapter.requestDevice = (options = {}) => {
    const wanted = /** @type {GPUFeatureName[]} */ ([...(options.requiredFeatures ?? []), 'subgroups']);
    const requiredFeatures = wanted.filter((name) => features.has(name));
    const { vendor, architecture, device, description } = adapter.info ?? {};
    Reflect.set(self, 'deviceFeatures', requiredFeatures.join(' '));
    Reflect.set(self, 'adapterIdentity', [vendor, architecture, device, description, navigator.userAgent].join('/'));
    return request({ ...options, requiredFeatures });
  };
  // burn panics on an adapter without timestamps, although it uses them only to profile, which we never ask for.
  const has = (/** @type {string} */ name) => name === TIMESTAMPS || features.has(name);
  Object.defineProperty(adapter, 'features', { value: { has } });
}

function assistAdapters() {
  const request = navigator.gpu.requestAdapter.bind(navigator.gpu);
  navigator.gpu.requestAdapter = async (options) => {
    const adapter = await request(options);
    if (adapter) assistRequest(adapter);
    return adapter;
  };
}

/** wgpu panics on a `GPUInternalError`, so it gets the driver's words as a kind of error that it knows. */
function assistErrors() {
  const pop = GPUDevice.prototype.popErrorScope;
  GPUDevice.prototype.popErrorScope = async function () {
    const error = await pop.call(this);
    return error instanceof GPUInternalError ? new GPUValidationError(error.message) : error;
  };
}

export async function startGpu() {
  if (navigator.gpu) {
    assistAdapters();
    assistErrors();
    // burn's own operations bind ever new parts of its pools, so nothing would be used again.
    if (self.name === 'gpu') reuseBindGroups();
  }
  const module = await import('../gpu-worker.js');
  const exports = /** @type {{ __wasm_call_ctors(): void }} */ (await module.default());
  // `crates/worker/build.rs` says why. No request can have come yet.
  exports.__wasm_call_ctors();
}
