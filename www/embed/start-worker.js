// Starts a lane's worker.

import { anyOriginWorker } from './any-origin-worker.js';
import { IS_NODE, startThread } from './node.js';

export { nodeCores } from './node.js';

/** It ends once the browser has refused to grow a memory that threads share. */
let maySharedMemoryGrow = true;

/** @param {{ data: any }} event */
function noteRefusal({ data }) {
  maySharedMemoryGrow &&= data.failed?.code !== 'sharedMemory';
}

/** @param {string} backend `cpu`, `gpu`, `burn` or `remote`, or else `train`. */
export function startWorker(backend) {
  if (IS_NODE) return startThread(maySharedMemoryGrow, noteRefusal);
  const Worker = anyOriginWorker();
  const name = backend === 'cpu' && !maySharedMemoryGrow ? 'cpu-unshared' : backend;
  const worker = new Worker(new URL('../worker.js', import.meta.url), { type: 'module', name });
  worker.addEventListener('message', noteRefusal);
  return worker;
}

/** @param {string} cause */
export function whyNotStored(cause) {
  if (IS_NODE)
    return `The model could not be kept (${cause}). Set PHOTOFINISH_CACHE to a folder that can be written to.`;
  return `This browser would not store the model (${cause}), so each lane downloads it, on every visit.`;
}

export function whyNotLoaded() {
  const { origin } = new URL(import.meta.url);
  const sources = origin === self.origin ? "'self'" : `blob: ${origin}`;
  return `A lane's worker did not load. Check the connection and reload the page. If the site has a Content-Security-Policy, its worker-src must allow ${sources}.`;
}
