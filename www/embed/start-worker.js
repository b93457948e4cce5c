// Starts a lane's worker.

import { anyOriginWorker } from './any-origin-worker.js';

/** It ends once the browser has refused to grow a memory that threads share. */
let maySharedMemoryGrow = true;

/** @param {string} backend `cpu`, `gpu`, `burn` or `remote`, or else `train`. */
export function startWorker(backend) {
  const Worker = anyOriginWorker();
  const name = backend === 'cpu' && !maySharedMemoryGrow ? 'cpu-unshared' : backend;
  const worker = new Worker(new URL('../worker.js', import.meta.url), { type: 'module', name });
  worker.addEventListener('message', ({ data }) => (maySharedMemoryGrow &&= !data.failed?.sharedMemory));
  return worker;
}

export function whyNotLoaded() {
  const { origin } = new URL(import.meta.url);
  const sources = origin === self.origin ? "'self'" : `blob: ${origin}`;
  return `A lane's worker did not load. Check the connection and reload the page. If the site has a Content-Security-Policy, its worker-src must allow ${sources}.`;
}
