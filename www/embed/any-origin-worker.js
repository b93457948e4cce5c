// A `Worker` that also starts where its script is on another origin than the page.
//
// A bundler finds a worker's script by the very words `new Worker(new URL(…))`, so the detour is inside that call.

/** @type {Record<string, string>} By script. None is ever revoked, since a worker starts its helpers from it. */
const importers = {};

let started = 0;

/**
 * In WebKit, of two workers that load one address at once, the second misses the service worker that isolates it.
 * @param {URL} script
 */
function ownAddress(script) {
  const hasServiceWorker = self.crossOriginIsolated && navigator.serviceWorker?.controller;
  return hasServiceWorker && !script.search ? new URL(`?${++started}`, script) : script;
}

export function anyOriginWorker() {
  return class extends globalThis.Worker {
    /**
     * @param {URL} script
     * @param {WorkerOptions} options
     */
    constructor(script, options) {
      // A worker's own script must be on the page's origin. What it imports need not be.
      if (script.origin !== self.origin) {
        const code = `import ${JSON.stringify(script)};`;
        importers[`${script}`] ??= URL.createObjectURL(new Blob([code], { type: 'text/javascript' }));
      }
      super(importers[`${script}`] ?? ownAddress(script), options);
    }
  };
}
