// Starts the module of a CPU lane.

/** Hash tables ask for their seed in the module's memory, and browsers write none to a shared one. */
function allowSeedsInSharedMemory() {
  const fill = crypto.getRandomValues.bind(crypto);
  Reflect.set(crypto, 'getRandomValues', (/** @type {Uint8Array} */ bytes) => {
    bytes.set(fill(new Uint8Array(bytes.length)));
    return bytes;
  });
}

/** @param {boolean} mayShareMemory Whether it can have threads. */
export async function startCpu(mayShareMemory) {
  if (mayShareMemory) {
    allowSeedsInSharedMemory();
    try {
      return await (await import('../threads-worker.js')).default();
    } catch (error) {
      // A shared memory reserves all that it could grow to, which a phone may refuse.
      console.warn(`This lane has one thread: ${error}`);
    }
  }
  return (await import('../cpu-worker.js')).default();
}
