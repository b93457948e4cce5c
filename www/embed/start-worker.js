// Starts a lane's worker, also where these files are on another origin than the page.

/** @type {string | undefined} It is never revoked, since a worker starts its helpers from it. */
let importer;

/** It ends once the browser has refused to grow a memory that threads share. */
let maySharedMemoryGrow = true;

/** @param {string} backend `cpu`, `gpu` or `remote`. */
export function startWorker(backend) {
  // A bundler finds the script by the very words `new Worker(new URL(…))`, so the detour is inside that call.
  class Worker extends globalThis.Worker {
    /**
     * @param {URL} script
     * @param {WorkerOptions} options
     */
    constructor(script, options) {
      // A worker's own script must be on the page's origin. What it imports need not be.
      if (script.origin !== self.origin) {
        importer ??= URL.createObjectURL(new Blob([`import ${JSON.stringify(script)};`], { type: 'text/javascript' }));
      }
      super(importer ?? script, options);
    }
  }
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
