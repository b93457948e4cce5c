// Starts a lane's worker: `worker.js?backend=cpu` or `worker.js?backend=gpu`.

const backend = new URL(import.meta.url).searchParams.get('backend') === 'gpu' ? 'gpu' : 'cpu';

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

import(`./${backend}-worker.js`).then((/** @type {{ default: () => Promise<unknown> }} */ module) => module.default());
