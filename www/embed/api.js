// `load` and its lanes: each has a worker, which it asks what the page would.

import { laneParameters, readRequest } from './options.js';
import { runtime } from './runtime.js';
import { startWorker, whyNotLoaded } from './start-worker.js';

/** @typedef {import('../photofinish-page.js').LaneSetup} LaneSetup */

const NEWS = ['progress', 'notice', 'tokens', 'noted'];

/** The CPU can take over. */
class GpuFailure extends Error {}

/** A lane on one thread can take over. */
class SharedMemoryFailure extends Error {}

/** One request at a time, in the messages of `crates/protocol`. */
class Conversation {
  #worker;
  backend;
  /** @type {unknown} Why no more can be asked. */
  #end;
  /** @type {(reason: unknown) => void} */
  #reject = () => {};

  /** @param {LaneSetup['backend']} backend */
  constructor(backend) {
    this.backend = backend;
    this.#worker = startWorker(backend);
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.end(
        new (backend === 'gpu' ? GpuFailure : Error)("The lane's worker crashed, or ran out of memory. Load it again."),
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
      this.#worker.onmessage = ({ data }) => {
        const [kind, content] = typeof data === 'string' ? [data] : Object.entries(data)[0];
        if (NEWS.includes(kind)) return onNews?.(kind, content);
        if (kind !== 'failed') return resolve(content);
        const message = (content.input ?? content.gpu ?? content.sharedMemory ?? content.lane).replace(
          'Press Race',
          'Call load()',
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

/** Makes a function that runs each piece of work after the one before. Its signal also ends the wait. */
function queue() {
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

/** Lanes that load together take turns at what is timed. */
const alone = queue();

/**
 * @param {LaneSetup} setup
 * @param {import('../embed.js').LoadOptions} options
 */
async function open({ source, precision, strategy, partner, backend, threads }, { onProgress, signal }) {
  signal?.throwIfAborted();
  const lane = new Conversation(backend);
  /** @type {(kind: string, content: any) => void} */
  const onNews = (kind, content) => {
    if (kind === 'notice') console.warn(content);
    if (content.reading) onProgress?.({ ...content.reading, total: content.reading.total ?? null });
  };
  return lane.ending(signal, async () => {
    await lane.ask().catch(() => {
      signal?.throwIfAborted();
      throw new (backend === 'gpu' ? GpuFailure : Error)(whyNotLoaded());
    });
    await lane.ask({ open: { source, precision, strategy, partner } }, onNews);
    await lane.ask('load', onNews);
    await (backend === 'cpu' ? lane.ask({ threads }) : alone(() => lane.ask({ tune: { forced: false } }), signal));
    return lane;
  });
}

/**
 * Opens the lane on the backend that is faster for its model. The first time, that takes a short trial on both.
 * @param {LaneSetup} setup
 * @param {import('../embed.js').LoadOptions} options
 */
async function openFaster(setup, options) {
  const [first, { signal }] = [await open(setup, options), options];
  if (!setup.trial) return first;
  const { trialWinner } = await runtime();
  const openOnCpu = () => open({ ...setup, backend: 'cpu' }, { signal });
  /** @type {Conversation | undefined} */
  let second;
  const hold = async () => {
    const gpu = await first.ask('pace');
    second = await openOnCpu().catch(() => void signal?.throwIfAborted());
    const cpu = await second
      ?.ending(signal, async () => second?.ask('pace'))
      .catch(() => void signal?.throwIfAborted());
    return trialWinner(setup.trial, { precision: setup.precision, gpu, cpu });
  };
  const winner = await first.ending(signal, () => alone(async () => trialWinner(setup.trial) ?? hold(), signal));
  (winner === 'cpu' ? first : second)?.end(new Error('The other backend is faster.'));
  return winner === 'cpu' ? (second ?? openOnCpu()) : first;
}

/**
 * @param {Conversation} lane
 * @param {import('../photofinish-page.js').CompletionRequest} request
 * @param {Pick<import('../embed.js').GenerateOptions, 'onToken' | 'signal'>} options
 */
async function generate(lane, request, { onToken, signal }) {
  signal?.throwIfAborted();
  await lane.ask({ check: request }, (kind, content) => kind === 'notice' && console.warn(content));
  signal?.throwIfAborted();
  const stop = () => lane.stop();
  /** @type {unknown[]} What `onToken` threw. */
  const thrown = [];
  signal?.addEventListener('abort', stop);
  const answer = await lane
    .ask({ generate: request }, (kind, tokens) => {
      try {
        if (kind === 'tokens')
          for (const { id, text } of tokens) if (!signal?.aborted && !thrown.length) onToken?.({ id, text });
      } catch (error) {
        thrown.push(error);
        stop();
      }
    })
    .finally(() => signal?.removeEventListener('abort', stop));
  signal?.throwIfAborted();
  if (thrown.length) throw thrown[0];
  const { ids, text, timing, work } = answer;
  // A missing value crosses from the worker as undefined.
  const shown = work && { work: { ...work, confidence: work.confidence ?? null, notes: work.notes ?? null } };
  return {
    ids,
    text,
    stop: answer.stop,
    ttftMs: timing.ttftMs,
    decodeTokensPerS: timing.decodeTokensPerS ?? null,
    ...shown,
  };
}

/** @type {typeof import('../embed.js').load} */
export async function load(options = {}) {
  const [parameters, { signal }] = [laneParameters(options), options];
  signal?.throwIfAborted();
  const { planLane, planRequest, removeUnfinished } = await runtime();
  const setup = await planLane(parameters);
  const lane = await openFaster(setup, options)
    .catch((error) => {
      if (!(error instanceof GpuFailure)) throw error;
      console.warn(`${error.message} The lane runs on the CPU instead.`);
      return open({ ...setup, backend: 'cpu' }, options);
    })
    .catch((error) => {
      if (!(error instanceof SharedMemoryFailure)) throw error;
      console.warn('This browser gave threads no more memory. The lane runs on one thread instead.');
      return open({ ...setup, backend: 'cpu' }, options);
    })
    .catch(async (error) => {
      for (const source of [setup.source, setup.partner?.local?.model])
        await removeUnfinished(source, !signal?.aborted);
      throw error;
    });

  const inTurn = queue();
  return {
    backend: lane.backend,
    async generate(options) {
      const request = { ...readRequest(options ?? {}, planRequest), strategy: setup.strategy };
      return inTurn(() => generate(lane, request, options), options.signal);
    },
    dispose: () => lane.end(new Error('This lane has been disposed. Call load() for another.')),
  };
}
