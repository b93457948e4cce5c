// Starts a CPU lane in a thread of Node.js, with as much of a Web Worker's scope as the lane uses.

import { openAsBlob } from 'node:fs';
import { stat } from 'node:fs/promises';
import { Worker, parentPort, workerData } from 'node:worker_threads';

import { startCpu } from './cpu.js';
import { disk } from './disk.js';
import { help } from './thread-pool.js';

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

/** A helper thread, as far as the thread pool uses a worker. It ends with this one. */
class Helper {
  /** @type {((event: { data: unknown }) => void) | undefined} */
  onmessage;
  /** @type {((event: { preventDefault(): void }) => void) | undefined} */
  onerror;
  thread = new Worker(new URL(import.meta.url), { workerData: { isHelper: true }, execArgv: [] })
    .on('message', (data) => this.onmessage?.({ data }))
    .on('error', () => this.onerror?.({ preventDefault() {} }));

  /** @param {unknown} message */
  postMessage(message) {
    this.thread.postMessage(message);
  }
}

Object.assign(globalThis, {
  self: globalThis,
  location: new URL(import.meta.url),
  fetch: fetchFileToo,
  addEventListener: events.addEventListener.bind(events),
  postMessage: (/** @type {unknown} */ reply) => parentPort?.postMessage(reply),
  Worker: Helper,
  photofinishDisk: disk,
});
parentPort?.on('message', (data) => {
  const event = new MessageEvent('message', { data });
  self.onmessage?.(event);
  events.dispatchEvent(event);
});
if (workerData.isHelper) help();
else await startCpu(workerData.mayShareMemory);
