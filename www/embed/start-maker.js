// Starts a worker that makes a model. It is apart from the lanes', so that an app with only those ships none of it.

import { anyOriginWorker } from './any-origin-worker.js';

/** @param {boolean} trains */
export function startMaker(trains) {
  const [Worker, name] = [anyOriginWorker(), trains ? 'train' : 'search'];
  return new Worker(new URL('../worker/maker.js', import.meta.url), { type: 'module', name });
}
