// Starts a CPU lane in a thread of Node.js, with as much of a Web Worker's scope as the lane uses.

import { openAsBlob } from 'node:fs';
import { stat } from 'node:fs/promises';
import { parentPort } from 'node:worker_threads';

const fetchFromNetwork = fetch;
const events = new EventTarget();

/**
 * Node.js fetches no files, and both the modules and a local model are files.
 * @param {string | URL} address
 * @param {RequestInit} [options]
 */
async function fetchFileToo(address, options) {
  if (!`${address}`.startsWith('file:')) return fetchFromNetwork(address, options);
  const file = new URL(`${address}`);
  if (!(await stat(file).catch(() => undefined))?.isFile()) return new Response(null, { status: 404 });
  const blob = await openAsBlob(file, { type: file.pathname.endsWith('.wasm') ? 'application/wasm' : '' });
  return new Response(blob, { headers: { 'content-length': `${blob.size}` } });
}

Object.assign(globalThis, {
  self: globalThis,
  fetch: fetchFileToo,
  addEventListener: events.addEventListener.bind(events),
  postMessage: (/** @type {unknown} */ reply) => parentPort?.postMessage(reply),
});
parentPort?.on('message', (data) => {
  const event = new MessageEvent('message', { data });
  self.onmessage?.(event);
  events.dispatchEvent(event);
});
await (await import('../cpu-worker.js')).default();
