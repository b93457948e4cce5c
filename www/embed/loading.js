// Runs the module's loader with an app's callbacks and signal.

import { apiModule } from './api-module.js';

/** @typedef {import('../photofinish-api.js').News} News */

/** Makes a function that warns of each notice once. */
export function warnings() {
  const said = new Set();
  return (/** @type {string} */ notice) => {
    if (!said.has(notice)) console.warn(notice);
    said.add(notice);
  };
}

/**
 * Calls `abort` if the signal fires during the work. The signal's reason then takes the place of the work's error.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {() => void} abort
 * @param {() => Promise<T>} work
 */
export async function abortable(signal, abort, work) {
  signal?.throwIfAborted();
  signal?.addEventListener('abort', abort);
  try {
    return await work();
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
  }
}

/**
 * @template T
 * @param {URLSearchParams} parameters The lane's.
 * @param {Pick<import('../embed.js').LoadOptions, 'onProgress' | 'signal'>} options
 * @param {(loader: import('../photofinish-api.js').Loader) => Promise<T>} work
 */
export async function withLoader(parameters, { onProgress, signal }, work) {
  signal?.throwIfAborted();
  const { Loader } = await apiModule();
  const warn = warnings();
  const onNews = (/** @type {News} */ { notice, progress }) => {
    if (notice) warn(notice);
    // In a task of its own, so that what the app throws is reported, and does not reach the module.
    if (progress?.reading) queueMicrotask(() => signal?.aborted || onProgress?.(progress.reading));
  };
  const loader = new Loader(parameters, onNews);
  try {
    return await abortable(
      signal,
      () => loader.abort(),
      () => work(loader),
    );
  } finally {
    loader.free();
  }
}
