// Starts a lane's worker, whose name is its backend, or one of its helper threads.

import { help } from './worker/thread-pool.js';

/** @param {Promise<{ default: () => unknown }>} module */
async function start(module) {
  await (await module).default();
}

/** Hash tables ask for their seed in the module's memory, and browsers write none to a shared one. */
function allowSeedsInSharedMemory() {
  const fill = crypto.getRandomValues.bind(crypto);
  Reflect.set(crypto, 'getRandomValues', (/** @type {Uint8Array} */ bytes) => {
    bytes.set(fill(new Uint8Array(bytes.length)));
    return bytes;
  });
}

/** wgpu has no way to ask a browser for subgroups, or for the maker and model of its adapter. */
function assistWgpu() {
  if (typeof GPUAdapter === 'undefined') return;
  const request = GPUAdapter.prototype.requestDevice;
  GPUAdapter.prototype.requestDevice = function (options = {}) {
    const requiredFeatures = [...(options.requiredFeatures ?? [])];
    if (this.features.has('subgroups')) requiredFeatures.push('subgroups');
    Reflect.set(self, 'hasSubgroups', requiredFeatures.includes('subgroups'));
    const { vendor, architecture, device, description } = this.info ?? {};
    Reflect.set(self, 'adapterIdentity', [vendor, architecture, device, description, navigator.userAgent].join('/'));
    return request.call(this, { ...options, requiredFeatures });
  };
}

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

if (self.name === 'helper') {
  help(() => new Promise((resolve) => (self.onmessage = ({ data }) => resolve(data))));
} else if (self.name === 'remote') {
  start(import('./remote-worker.js'));
} else if (self.name === 'gpu') {
  assistWgpu();
  start(import('./gpu-worker.js'));
} else if (self.crossOriginIsolated && self.name !== 'cpu-unshared') {
  allowSeedsInSharedMemory();
  // A shared memory reserves all that it could grow to, which a phone may refuse.
  start(import('./threads-worker.js')).catch((error) => {
    console.warn(`This lane has one thread: ${error}`);
    return start(import('./cpu-worker.js'));
  });
} else {
  start(import('./cpu-worker.js'));
}
