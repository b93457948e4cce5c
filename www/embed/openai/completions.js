// OpenAI's `/completions` and `/chat/completions`.

import { errorOf, randomId } from './replies.js';
import { readBody } from './request.js';

/** @typedef {import('./replies.js').Generation} Generation */
/** @typedef {import('./replies.js').Answer} Answer */
/** @typedef {{ head: object, isChat: boolean }} Form What every part of one reply starts with, and its kind. */

const FINISH_REASONS = { end: 'stop', sequence: 'stop', length: 'length', context: 'length', invalid: 'error' };

/** @param {import('../../embed.js').ToolCall} call */
const callOf = ({ id, name, arguments: given }) => ({
  id,
  type: 'function',
  function: { name, arguments: JSON.stringify(given) },
});

/**
 * @param {Generation['logprobs']} tokens
 * @param {boolean} isChat
 */
function logprobsOf(tokens, isChat) {
  if (!tokens) return null;
  const entry = (/** @type {import('../../embed.js').Alternative} */ { text, logprob, bytes }) => ({
    token: text,
    logprob,
    bytes,
  });
  if (isChat)
    return { content: tokens.map((token) => ({ ...entry(token), top_logprobs: token.top.map(entry) })), refusal: null };
  return {
    tokens: tokens.map(({ text }) => text),
    token_logprobs: tokens.map(({ logprob }) => logprob),
    top_logprobs: tokens.map(({ top }) => Object.fromEntries(top.map(({ text, logprob }) => [text, logprob]))),
  };
}

/**
 * @param {Answer} answer
 * @param {boolean} isChat
 */
function ending({ generation: { ids, stop, logprobs, toolCalls }, promptTokens }, isChat) {
  return {
    last: {
      logprobs: logprobsOf(logprobs, isChat),
      finish_reason: toolCalls && stop === 'end' ? 'tool_calls' : FINISH_REASONS[stop],
    },
    usage: { prompt_tokens: promptTokens, completion_tokens: ids.length, total_tokens: promptTokens + ids.length },
  };
}

/**
 * @param {Answer} answer
 * @param {Form} form
 */
function whole(answer, { head, isChat }) {
  const { last, usage } = ending(answer, isChat);
  const { text, reasoning, toolCalls } = answer.generation;
  const message = {
    role: 'assistant',
    content: toolCalls ? text || null : text,
    refusal: null,
    reasoning_content: reasoning,
    tool_calls: toolCalls?.map(callOf),
  };
  return {
    ...head,
    object: isChat ? 'chat.completion' : 'text_completion',
    choices: [{ index: 0, ...(isChat ? { message } : { text }), ...last }],
    usage,
  };
}

/**
 * @param {import('./replies.js').Send} send
 * @param {Form} form
 * @param {boolean} includesUsage
 * @returns {import('./replies.js').Events}
 */
function events(send, { head, isChat }, includesUsage) {
  const object = isChat ? 'chat.completion.chunk' : 'text_completion';
  /** @type {string | undefined} Only the first chunk has it. */
  let role = 'assistant';
  const sendChunk = (/** @type {Record<string, unknown>} */ delta, more = {}, after = {}) => {
    const part = isChat ? { delta: { role, ...delta } } : { text: delta.content };
    send({ ...head, object, choices: [{ index: 0, ...part, logprobs: null, finish_reason: null, ...more }], ...after });
    role = undefined;
  };
  return {
    token: ({ text, reasoning }) => sendChunk({ content: text, reasoning_content: reasoning }),
    end(answer) {
      const { last, usage } = ending(answer, isChat);
      answer.generation.toolCalls?.forEach((call, index) => sendChunk({ tool_calls: [{ index, ...callOf(call) }] }));
      // Some clients look for the usage without having asked for it.
      sendChunk({ content: '' }, last, includesUsage ? {} : { usage });
      if (includesUsage) send({ ...head, object, choices: [], usage });
      send('[DONE]');
    },
    fail: (error) => send(errorOf(error)),
  };
}

/**
 * @param {any} body
 * @param {{ model: string, created: number, isChat: boolean }} request
 * @param {(notice: string) => void} warn
 * @returns {import('./replies.js').Exchange}
 */
export function completion(body, { model, created, isChat }, warn) {
  const form = { head: { id: randomId(isChat ? 'chatcmpl-' : 'cmpl-'), created, model }, isChat };
  return {
    options: readBody(body, isChat, warn),
    whole: (answer) => whole(answer, form),
    events: (send) => events(send, form, body.stream_options?.include_usage),
  };
}
