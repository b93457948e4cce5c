// Starts the worker that makes a file for a size, or the start of a student.

// A trap in WebAssembly, such as running out of memory, must reach the page as an error event.
self.addEventListener('unhandledrejection', (event) => self.reportError(event.reason));

import('../search-worker.js').then((module) => module.default());
