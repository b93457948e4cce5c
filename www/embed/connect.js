// Loads a lane into a worker, on the backend that serves it best.

import { Conversation, GpuFailure, SharedMemoryFailure, warnings } from './conversation.js';
import { planner } from './planner.js';
import { queue } from './queue.js';
import { whyNotLoaded } from './start-worker.js';

/** @typedef {import('../photofinish-api.js').LaneSetup & Extras} LaneSetup */
/**
 * @typedef {object} Extras
 * @property {unknown} [check] It is asked before the weights load.
 * @property {boolean} [isUpToDate] Whether its models' servers have just been asked for changes.
 */

/** Lanes that load together take turns at what is timed. */
const alone = queue();

/**
 * Each model that a lane loads, once.
 * @param {Pick<LaneSetup, 'source' | 'partner'>} setup
 */
function modelsOf({ source, partner }) {
  const other = partner?.local?.model;
  return other && other.id !== source.id ? [source, other] : [source];
}

/**
 * @param {LaneSetup} setup
 * @param {import('../embed.js').LoadOptions} options
 * @param {boolean} isAlone Whether it already has its turn at what is timed.
 */
async function open(
  { source, precision, strategy, partner, backend, threads, fits, check, isUpToDate },
  { onProgress, signal },
  isAlone = false,
) {
  signal?.throwIfAborted();
  const [lane, warn] = [new Conversation(backend), warnings()];
  /** @type {(kind: string, content: any) => void} */
  const onNews = (kind, content) => {
    if (kind === 'notice') warn(content);
    if (content.reading) onProgress?.({ ...content.reading, total: content.reading.total ?? null });
  };
  return lane.ending(signal, async () => {
    await lane.ask().catch(() => {
      signal?.throwIfAborted();
      throw new (backend === 'cpu' ? Error : GpuFailure)(whyNotLoaded());
    });
    for (const model of isUpToDate ? [] : modelsOf({ source, partner })) await lane.ask({ update: model }, onNews);
    await lane.ask({ open: { source, precision, strategy, partner } }, onNews);
    if (check) await lane.ask(check, onNews);
    await lane.ask('load', onNews);
    const fitting = backend !== 'cpu' ? { tune: { forced: false } } : fits ? { bestThreads: threads } : { threads };
    await (isAlone ? lane.ask(fitting) : alone(() => lane.ask(fitting), signal));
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
  const { trialWinner } = await planner();
  const openOnCpu = (isAlone = false) => open({ ...setup, backend: 'cpu', isUpToDate: true }, { signal }, isAlone);
  /** @type {Conversation | undefined} */
  let second;
  const hold = async () => {
    const gpu = await first.ask('pace');
    second = await openOnCpu(true).catch(() => void signal?.throwIfAborted());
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
 * @param {LaneSetup} setup
 * @param {import('../embed.js').LoadOptions} options
 */
export function connect(setup, options) {
  return openFaster(setup, options)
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
      for (const source of modelsOf(setup)) await (await planner()).removeUnfinished(source, !options.signal?.aborted);
      throw error;
    });
}
