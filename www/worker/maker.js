// Starts a worker that makes a model: the one that trains on the GPU, or the one that searches on the CPU.

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

(self.name === 'train' ? import('../train-worker.js') : import('../search-worker.js')).then((module) =>
  module.default(),
);
