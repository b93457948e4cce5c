// Lets calls take turns.

/** Makes a function that runs each piece of work after the one before. Its signal also ends the wait. */
export function queue() {
  /** @type {Promise<unknown>} */
  let earlier = Promise.resolve();
  /** @type {<T>(work: () => Promise<T>, signal?: AbortSignal) => Promise<T>} */
  return (work, signal) => {
    const own = earlier.then(() => (signal?.throwIfAborted(), work()));
    earlier = own.catch(() => {});
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => reject(signal?.reason);
      signal?.addEventListener('abort', abort);
      own.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
    });
  };
}
