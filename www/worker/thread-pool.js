// Hands the pieces of a kernel to a lane's worker and its helpers, which share its memory.
//
// A token is over a hundred kernels, each about as short as waking a thread. So helpers watch for the next kernel
// for a while before they sleep. `pool/web.rs` in the CPU crate says why the scheme is sound.

/** @typedef {{ run_piece(pieceFn: number, index: number): void, __stack_pointer: WebAssembly.Global }} Exports */

// The words of the queue.
const FREE = 0;
const UNFINISHED = 1;
const PIECE_FN = 2;
const THREADS = 3;
const SLEEPERS = 4;
const HAS_FAILED = 5;

/** About a millisecond of looking, which is longer than the sampling between two tokens. */
const LOOKS = 40_000;

/** Once helpers have cost this many milliseconds more than they gave, the lane's worker goes on alone for a while. */
const MOST_LOST_MS = 4;
const ALONE_MS = 500;
const MOST_ALONE_MS = 4000;
/** What they gave earlier counts up to this, so that one hiccup does not send them away. */
const MOST_CREDIT_MS = 30;

/** A helper that has lost its core for this long, this often within a span, leaves it to others for a while. */
const LOST_CORE_MS = 1;
const MOST_LOSSES = 3;
const LOSSES_SPAN_MS = 100;
/** Between two readings of the clock. */
const TIMED_LOOKS = 128;

/** What a helper's stack holds an eighth of the way down, in this many words. */
const CANARY = 0x5eed_ca9e;
const CANARY_WORDS = 256;

/** Leaves more of a core to the thread that shares it, where the browser can. */
const pause = Reflect.get(Atomics, 'pause') ?? (() => {});

/** @type {{ queue: Int32Array, exports: Exports } | undefined} */
let lead;
let threads = 1;
let wasRefused = false;
let lostMs = 0;
let aloneUntil = 0;

/**
 * Firefox collects a helper that nothing holds while it starts, and its first message then never comes.
 * A bundler may drop an array that is never read, but it keeps a set.
 * @type {Set<Worker>}
 */
const helpers = new Set();

let restMs = 0;
let restedUntil = -Infinity;

/** How long helpers stay out. Finding that the cores are still busy costs time too, so that doubles it. */
function nextRestMs() {
  const now = performance.now();
  restMs = now - restedUntil < 2 * ALONE_MS ? Math.min(2 * restMs, MOST_ALONE_MS) : ALONE_MS;
  restedUntil = now + restMs;
  return restMs;
}

/** @param {Int32Array} canary */
function isIntact(canary) {
  for (let word = 0; word < CANARY_WORDS; word++) if (canary[word] !== CANARY) return false;
  return true;
}

/**
 * @param {Int32Array} queue
 * @param {Exports} exports
 * @param {Int32Array} [canary] The lane's own stack needs none: it ends at address 0, so an overflow traps.
 * @returns {number} How many pieces it did.
 */
function work(queue, exports, canary) {
  let done = 0;
  for (let free; (free = Atomics.load(queue, FREE)) > 0;) {
    if (Atomics.compareExchange(queue, FREE, free, free - 1) !== free) continue;
    try {
      exports.run_piece(Atomics.load(queue, PIECE_FN), free - 1);
      if (canary && !isIntact(canary)) throw new Error('a piece went too deep into its stack');
    } catch {
      Atomics.store(queue, HAS_FAILED, 1);
    }
    Atomics.sub(queue, UNFINISHED, 1);
    done++;
  }
  return done;
}

/** @param {Int32Array} queue */
function awaitHelpers(queue) {
  for (let looks = 0, left; (left = Atomics.load(queue, UNFINISHED)) > 0; looks++) {
    // The helper may be waiting for this very core.
    if (looks > LOOKS) Atomics.wait(queue, UNFINISHED, left, 0.1);
    pause();
  }
}

/**
 * On busy cores, a helper that loses its core in the middle of a piece holds up the kernel.
 * @param {number} waitedMs For the helpers' last pieces.
 * @param {number} savedMs What their pieces would have taken this thread.
 */
function weighHelp(waitedMs, savedMs) {
  lostMs = Math.max(-MOST_CREDIT_MS, lostMs + waitedMs - savedMs);
  if (lostMs < MOST_LOST_MS) return;
  lostMs = 0;
  aloneUntil = performance.now() + nextRestMs();
}

/**
 * @param {number} pieceFn
 * @param {number} pieces
 * @param {number} wanted How many threads take part.
 */
export function runPieces(pieceFn, pieces, wanted) {
  if (!lead) throw new Error('no helper was started');
  const { queue, exports } = lead;
  const started = performance.now();
  if (started < aloneUntil) {
    for (let index = 0; index < pieces; index++) exports.run_piece(pieceFn, index);
    return;
  }
  if (Atomics.exchange(queue, THREADS, wanted) !== wanted) Atomics.notify(queue, THREADS);
  Atomics.store(queue, PIECE_FN, pieceFn);
  Atomics.store(queue, UNFINISHED, pieces);
  Atomics.store(queue, FREE, pieces);
  if (Atomics.load(queue, SLEEPERS) > 0) Atomics.notify(queue, FREE);
  const done = work(queue, exports);
  const worked = performance.now();
  awaitHelpers(queue);
  if (done) weighHelp(performance.now() - worked, ((worked - started) / done) * (pieces - done));
  if (Atomics.load(queue, HAS_FAILED)) throw new Error('a piece of a kernel failed');
}

export function threadCount() {
  return threads;
}

/** @param {WebAssembly.Memory} memory */
export function canStartHelper(memory) {
  return !(memory.buffer instanceof ArrayBuffer) && !wasRefused;
}

/**
 * @param {WebAssembly.Module} module
 * @param {WebAssembly.Memory} memory
 * @param {Exports} exports
 * @param {number} stack Its lowest address.
 * @param {number} bytes Of the stack.
 * @param {number} probe The address of a static that is zero, unless the helper sets the statics up again.
 */
export async function startHelper(module, memory, exports, stack, bytes, probe) {
  lead ??= { queue: new Int32Array(new SharedArrayBuffer(64)), exports };
  try {
    // A numbered worker numbers its helpers too, for the reason in `any-origin-worker.js`.
    const number = /^\?\d+$/.test(location.search) ? `-${helpers.size}` : '';
    const helper = new Worker(`${location.href}${number}#helper`, { type: 'module', name: 'helper' });
    helpers.add(helper);
    await new Promise((resolve, reject) => {
      helper.onmessage = resolve;
      helper.onerror = (event) => {
        // Otherwise it would reach the page as the lane's own error.
        event.preventDefault();
        reject(event);
      };
      helper.postMessage({ module, memory, stack: stack >>> 0, bytes, queue: lead?.queue });
    });
    helper.postMessage(threads++);
  } catch {
    // The lane goes on with fewer threads, and the page says how many.
    wasRefused = true;
  }
  if (new Uint32Array(memory.buffer, probe, 1)[0] !== 0) {
    // The page ends this worker. No more of the module may run meanwhile.
    reportError(new Error('a helper reset the shared memory, so this toolchain cannot build threads'));
    await new Promise(() => {});
  }
}

/** The client then starts the lane again with a memory of its own. */
export function reportRefusedMemory() {
  const message = 'This browser gave threads no more memory.';
  self.postMessage({ failed: { code: 'sharedMemory', message } });
}

/**
 * On busy cores, a helper that watches for work takes time from the lane's own worker. The function that this returns
 * gets the helper's count of looks in a row, and says whether it keeps losing its core between them.
 */
function crowdingGauge() {
  let lookedAt = 0;
  let since = 0;
  let losses = 0;
  return (/** @type {number} */ looks) => {
    const now = performance.now();
    const hasLost = looks > 1 && now - lookedAt > LOST_CORE_MS;
    lookedAt = now;
    if (!hasLost) return false;
    if (now - since > LOSSES_SPAN_MS) [since, losses] = [now, 0];
    return ++losses >= MOST_LOSSES;
  };
}

/** @returns {Promise<any>} */
const nextMessage = () => new Promise((resolve) => (self.onmessage = ({ data }) => resolve(data)));

/** The life of a helper. It ends with its lane's worker. */
export async function help() {
  const { module, memory, stack, bytes, queue } = await nextMessage();
  /** @type {WebAssembly.Imports} */
  const imports = {};
  const refuse = () => {
    throw new Error('a helper cannot call JavaScript');
  };
  for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
    (imports[from] ??= {})[name] = kind === 'memory' ? memory : refuse;
  }
  const exports = /** @type {Exports} */ (new WebAssembly.Instance(module, imports).exports);
  exports.__stack_pointer.value = stack + bytes;
  const canary = new Int32Array(memory.buffer, stack + (bytes / 8) * 7, CANARY_WORDS).fill(CANARY);
  self.postMessage('ready');
  const rank = await nextMessage();

  const isCrowded = crowdingGauge();
  for (let looks = 1; ; looks++) {
    const wanted = Atomics.load(queue, THREADS);
    if (rank >= wanted) {
      Atomics.wait(queue, THREADS, wanted);
      looks = 0;
    } else if (Atomics.load(queue, FREE) > 0) {
      work(queue, exports, canary);
      looks = 0;
    } else if (looks > LOOKS) {
      Atomics.add(queue, SLEEPERS, 1);
      Atomics.wait(queue, FREE, 0);
      Atomics.sub(queue, SLEEPERS, 1);
      looks = 0;
    } else if (looks % TIMED_LOOKS === 1 && isCrowded(looks)) {
      Atomics.wait(queue, THREADS, wanted, nextRestMs());
      looks = 0;
    } else {
      pause();
    }
  }
}
