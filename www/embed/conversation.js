// Asks a lane's worker what the page would.

import { IS_NODE, startThread } from './node.js';
import { startWorker } from './start-worker.js';

/**
 * @typedef {object} Port
 * @property {((event: any) => void) | null} onmessage
 * @property {((event: any) => void) | null} onerror
 * @property {(message: unknown) => void} postMessage
 * @property {() => void} terminate
 * @property {(isBusy: boolean) => void} [keepAlive] An idle lane lets Node.js exit.
 */

const NEWS = ['progress', 'notice', 'tokens', 'noted'];

/** The CPU can take over. */
export class GpuFailure extends Error {}

/** A lane on one thread can take over. */
export class SharedMemoryFailure extends Error {}

/** One request at a time, in the messages of `crates/protocol`. */
export class Conversation {
  /** @type {Port} */
  #worker;
  backend;
  /** @type {unknown} Why no more can be asked. */
  #end;
  /** @type {(reason: unknown) => void} */
  #reject = () => {};

  /** @param {import('../embed.js').Backend} backend */
  constructor(backend) {
    this.backend = backend;
    this.#worker = IS_NODE ? startThread() : startWorker(backend);
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.end(
        new (backend === 'cpu' ? Error : GpuFailure)("The lane's worker crashed, or ran out of memory. Load it again."),
      );
    };
  }

  /**
   * Resolves to the last reply's content. Without a request, it waits for the worker to start.
   * @param {unknown} [request]
   * @param {(kind: string, content: any) => void} [onNews]
   * @returns {Promise<any>}
   */
  ask(request, onNews) {
    return new Promise((resolve, reject) => {
      if (this.#end) throw this.#end;
      this.#reject = reject;
      this.#worker.keepAlive?.(true);
      this.#worker.onmessage = ({ data }) => {
        const [kind, content] = typeof data === 'string' ? [data] : Object.entries(data)[0];
        if (NEWS.includes(kind)) return onNews?.(kind, content);
        this.#worker.keepAlive?.(false);
        if (kind !== 'failed') return resolve(content);
        const message = (content.input ?? content.gpu ?? content.sharedMemory ?? content.lane).replace(
          /press Race/i,
          (/** @type {string} */ words) => (words[0] === 'P' ? 'Call load()' : 'call load()'),
        );
        if (content.input) reject(new Error(message));
        else this.end(new (content.gpu ? GpuFailure : content.sharedMemory ? SharedMemoryFailure : Error)(message));
      };
      if (request) this.#worker.postMessage(request);
    });
  }

  stop() {
    this.#worker.postMessage('stop');
  }

  /**
   * Does the work, and ends if that fails or is aborted.
   * @template T
   * @param {AbortSignal | undefined} signal
   * @param {() => Promise<T>} work
   */
  async ending(signal, work) {
    const abort = () => this.end(signal?.reason);
    signal?.addEventListener('abort', abort);
    try {
      signal?.throwIfAborted();
      return await work();
    } catch (error) {
      this.end(error);
      throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  /** @param {unknown} reason */
  end(reason) {
    this.#end ??= reason;
    this.#worker.terminate();
    this.#reject(this.#end);
  }
}

/** Makes a function that warns of each notice once. */
export function warnings() {
  const said = new Set();
  return (/** @type {string} */ notice) => void (said.has(notice) || (said.add(notice), console.warn(notice)));
}
