// Starts a worker that makes a model. It is apart from the lanes', so that an app with only those ships no search.

import { anyOriginWorker } from './any-origin-worker.js';
import { startWorker } from './start-worker.js';

/** @param {boolean} trains */
export function startMaker(trains) {
  if (trains) return startWorker('train');
  const Worker = anyOriginWorker();
  return new Worker(new URL('../worker/search.js', import.meta.url), { type: 'module', name: 'search' });
}
