// `load` and its lanes.

import { apiModule } from './api-module.js';
import { abortable, warnings, withLoader } from './loading.js';
import { openAiFetch } from './openai/fetch.js';
import { randomId } from './openai/replies.js';
import { LANE_OPTIONS, laneParameters, readRequest, warnOfUnknown } from './options.js';
import { queue } from './queue.js';

/** @typedef {import('../photofinish-api.js').Lane} Lane */

/** @param {import('../photofinish-api.js').Completion['toolCalls'][number]} call */
const callOf = ({ name, arguments: json }) => ({ id: randomId('call_'), name, arguments: JSON.parse(json) });

/** @param {import('../photofinish-api.js').StreamedToken} token */
const tokenOf = ({ id, text, spoken }) => ({
  id,
  text: spoken?.text ?? text,
  ...(spoken?.reasoning && { reasoning: spoken.reasoning }),
});

/**
 * @param {import('../photofinish-api.js').Completion} answer
 * @returns {import('../embed.js').Generation}
 */
function generationOf(answer) {
  const { ids, text, reasoning, toolCalls, stop, fault, timing, work, choices, confidence, fields, logprobs } = answer;
  return {
    ids,
    text,
    stop,
    ...(reasoning && { reasoning }),
    ...(toolCalls.length && { toolCalls: toolCalls.map(callOf) }),
    ...(fault && { fault }),
    ttftMs: timing.ttftMs,
    decodeTokensPerS: timing.decodeTokensPerS,
    ...(work && { work }),
    ...(choices.length && { choices }),
    ...(typeof confidence === 'number' && { confidence }),
    ...(fields.length && { fields: Object.fromEntries(fields.map(({ text, probability }) => [text, probability])) }),
    ...(logprobs && { logprobs }),
  };
}

/**
 * @param {Lane} lane
 * @param {import('../photofinish-api.js').CompletionRequest} request
 * @param {Pick<import('../embed.js').GenerateOptions, 'onToken' | 'signal'>} options
 * @param {(notice: string) => void} warn
 */
async function generate(lane, request, { onToken, signal }, warn) {
  /** @type {unknown[]} What `onToken` threw. */
  const thrown = [];
  const stop = () => lane.stop();
  const onNews = (/** @type {import('../photofinish-api.js').News} */ { notice, tokens = [] }) => {
    if (notice) warn(notice);
    try {
      for (const token of tokens) if (!signal?.aborted && !thrown.length) onToken?.(tokenOf(token));
    } catch (error) {
      thrown.push(error);
      stop();
    }
  };
  await lane.check(request, onNews);
  const answer = await abortable(signal, stop, () => lane.generate(request, onNews)).catch((error) => {
    throw thrown.length ? thrown[0] : error;
  });
  signal?.throwIfAborted();
  if (thrown.length) throw thrown[0];
  return { generation: generationOf(answer), promptTokens: answer.promptIds.length };
}

/**
 * Once a lane has been lost or disposed, every call on it fails for that reason.
 * @param {Lane} lane
 */
function lifeOf(lane) {
  /** @type {unknown} */
  let reason;
  const end = (/** @type {unknown} */ cause) => {
    reason ??= cause;
    lane.terminate();
  };
  /** @type {<T>(work: () => Promise<T>) => Promise<T>} */
  const whileAlive = async (work) => {
    if (reason) throw reason;
    return work().catch((error) => {
      if (['lane', 'crash', 'gpu', 'sharedMemory'].includes(error?.code)) end(error);
      throw reason ?? error;
    });
  };
  return { end, whileAlive };
}

/** @type {typeof import('../embed.js').load} */
export async function load(options = {}) {
  warnOfUnknown('load', Object(options), [...LANE_OPTIONS, 'precision', 'strategy', 'screen', 'key', 'storePrompts']);
  const lane = await withLoader(laneParameters(options), options, (loader) => loader.load());
  const { planRequest } = await apiModule();
  const { end, whileAlive } = lifeOf(lane);
  if (options.signal?.aborted) {
    end(options.signal.reason);
    throw options.signal.reason;
  }
  const inTurn = queue();
  const warn = warnings();
  /** @type {import('./openai/replies.js').Ask} */
  const ask = async (options) => {
    const request = readRequest({ ...options, maxTokens: options?.maxTokens ?? lane.taskTokens }, planRequest);
    return inTurn(() => whileAlive(() => generate(lane, request, options, warn)), options.signal);
  };
  return {
    backend: lane.backend,
    generate: async (options) => (await ask(options)).generation,
    fetch: openAiFetch(ask, `${options.model ?? lane.model}`, warn),
    dispose: () => end(new Error('This lane has been disposed. Call load() for another.')),
  };
}
