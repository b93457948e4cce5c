// Starts a lane's worker, whose name is its backend, one of its helper threads, or the worker that trains.

import { startCpu } from './worker/cpu.js';
import { startGpu } from './worker/gpu.js';
import { help } from './worker/thread-pool.js';

/** @param {Promise<{ default: () => unknown }>} module */
async function start(module) {
  await (await module).default();
}

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

if (self.name === 'helper') {
  help();
} else if (self.name === 'remote') {
  start(import('./remote-worker.js'));
} else if (['gpu', 'burn', 'train'].includes(self.name)) {
  startGpu();
} else {
  startCpu(self.crossOriginIsolated && Boolean(self.SharedArrayBuffer) && self.name !== 'cpu-unshared');
}
