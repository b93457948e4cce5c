// `load` and its lanes.

import { connect } from './connect.js';
import { warnings } from './conversation.js';
import { openAiFetch } from './openai.js';
import { LANE_OPTIONS, laneParameters, readRequest, warnOfUnknown } from './options.js';
import { planner } from './planner.js';
import { queue } from './queue.js';

/**
 * @param {import('./conversation.js').Conversation} lane
 * @param {import('../photofinish-api.js').CompletionRequest} request
 * @param {Pick<import('../embed.js').GenerateOptions, 'onToken' | 'signal'>} options
 * @param {(notice: string) => void} warn
 */
async function generate(lane, request, { onToken, signal }, warn) {
  await lane.ask({ check: request }, (kind, content) => kind === 'notice' && warn(content));
  signal?.throwIfAborted();
  const stop = () => lane.stop();
  /** @type {unknown[]} What `onToken` threw. */
  const thrown = [];
  signal?.addEventListener('abort', stop);
  const answer = await lane
    .ask({ generate: request }, (kind, content) => {
      if (kind === 'notice') warn(content);
      try {
        if (kind === 'tokens')
          for (const { id, text } of content) if (!signal?.aborted && !thrown.length) onToken?.({ id, text });
      } catch (error) {
        thrown.push(error);
        stop();
      }
    })
    .finally(() => signal?.removeEventListener('abort', stop));
  signal?.throwIfAborted();
  if (thrown.length) throw thrown[0];
  const { promptIds, ids, text, timing, work, choices, logprobs } = answer;
  /** @type {import('../embed.js').Generation} A missing value crosses from the worker as undefined. */
  const generation = {
    ids,
    text,
    stop: answer.stop,
    ...(answer.fault && { fault: answer.fault }),
    ttftMs: timing.ttftMs,
    decodeTokensPerS: timing.decodeTokensPerS ?? null,
    ...(work && { work: { ...work, confidence: work.confidence ?? null, notes: work.notes ?? null } }),
    ...(choices.length && { choices }),
    ...(logprobs && { logprobs }),
  };
  return { generation, promptTokens: promptIds.length };
}

/** @type {typeof import('../embed.js').load} */
export async function load(options = {}) {
  warnOfUnknown('load', Object(options), [...LANE_OPTIONS, 'precision', 'strategy', 'key']);
  const parameters = laneParameters(options);
  options.signal?.throwIfAborted();
  const { planLane, planRequest } = await planner();
  const setup = await planLane(parameters);
  const [lane, inTurn, warn] = [await connect(setup, options), queue(), warnings()];
  /** @type {import('./openai.js').Ask} */
  const ask = async (options) => {
    const request = { ...readRequest(options ?? {}, planRequest), strategy: setup.strategy };
    return inTurn(() => generate(lane, request, options, warn), options.signal);
  };
  return {
    backend: lane.backend,
    generate: async (options) => (await ask(options)).generation,
    fetch: openAiFetch(ask, `${options.model ?? setup.source.id}`, warn),
    dispose: () => lane.end(new Error('This lane has been disposed. Call load() for another.')),
  };
}
