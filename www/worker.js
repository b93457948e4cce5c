// Starts a lane's worker, whose name is its backend, one of its helper threads, or the worker that trains.

import { startGpu } from './worker/gpu.js';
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

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

if (self.name === 'helper') {
  help(() => new Promise((resolve) => (self.onmessage = ({ data }) => resolve(data))));
} else if (self.name === 'remote') {
  start(import('./remote-worker.js'));
} else if (['gpu', 'burn', 'train'].includes(self.name)) {
  startGpu();
} else if (self.crossOriginIsolated && self.SharedArrayBuffer && self.name !== 'cpu-unshared') {
  allowSeedsInSharedMemory();
  // A shared memory reserves all that it could grow to, which a phone may refuse.
  start(import('./threads-worker.js')).catch((error) => {
    console.warn(`This lane has one thread: ${error}`);
    return start(import('./cpu-worker.js'));
  });
} else {
  start(import('./cpu-worker.js'));
}
