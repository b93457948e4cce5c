// `lane.fetch`: OpenAI's completions, chats and list of models, answered by a lane.

import { readBody } from './openai-request.js';

/** @typedef {import('../embed.js').Generation} Generation */
/** @typedef {{ generation: Generation, promptTokens: number }} Answer */
/** @typedef {(options: import('../embed.js').GenerateOptions | import('../embed.js').ChatOptions) => Promise<Answer>} Ask */
/** @typedef {{ head: object, isChat: boolean }} Form What every part of one reply starts with, and its kind. */

const ENCODER = new TextEncoder();
const FINISH_REASONS = { end: 'stop', sequence: 'stop', length: 'length', context: 'length', invalid: 'error' };

/** @param {unknown} error */
const errorOf = (error) => ({
  error: {
    message: error instanceof Error ? error.message : `${error}`,
    type: 'invalid_request_error',
    param: null,
    code: null,
  },
});

/**
 * @param {Generation['logprobs']} tokens
 * @param {boolean} isChat
 */
function logprobsOf(tokens, isChat) {
  if (!tokens) return null;
  const entry = (/** @type {import('../embed.js').Alternative} */ { text, logprob, bytes }) => ({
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
function ending({ generation: { ids, stop, logprobs }, promptTokens }, isChat) {
  return {
    last: {
      logprobs: logprobsOf(logprobs, isChat),
      finish_reason: FINISH_REASONS[stop],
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
  const { text } = answer.generation;
  const part = isChat ? { message: { role: 'assistant', content: text, refusal: null } } : { text };
  return Response.json({
    ...head,
    object: isChat ? 'chat.completion' : 'text_completion',
    choices: [{ index: 0, ...part, ...last }],
    usage,
  });
}

/**
 * It resolves at the first token, so that a request that cannot be served still gets its status.
 * @param {(more: { onToken: (token: { text: string }) => void, signal: AbortSignal }) => Promise<Answer>} ask
 * @param {Form} form
 * @param {AbortSignal} signal
 * @param {boolean} includesUsage
 * @returns {Promise<Response>}
 */
function streamed(ask, { head, isChat }, signal, includesUsage) {
  const cancelled = new AbortController();
  const object = isChat ? 'chat.completion.chunk' : 'text_completion';
  /** @type {ReadableStreamDefaultController<Uint8Array>} */
  let out;
  let hasBegun = false;
  const body = new ReadableStream({ start: (controller) => (out = controller), cancel: () => cancelled.abort() });
  const send = (/** @type {object | string} */ data) =>
    out.enqueue(ENCODER.encode(`data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`));
  return new Promise((resolve, reject) => {
    const sendText = (/** @type {string} */ text, more = {}, after = {}) => {
      const part = isChat ? { delta: { ...(!hasBegun && { role: 'assistant' }), content: text } } : { text };
      send({
        ...head,
        object,
        choices: [{ index: 0, ...part, logprobs: null, finish_reason: null, ...more }],
        ...after,
      });
      if (!hasBegun) resolve(new Response(body, { headers: { 'content-type': 'text/event-stream' } }));
      hasBegun = true;
    };
    ask({ onToken: ({ text }) => sendText(text), signal: AbortSignal.any([signal, cancelled.signal]) })
      .then((answer) => {
        const { last, usage } = ending(answer, isChat);
        // Some clients look for the usage without having asked for it.
        sendText('', last, includesUsage ? {} : { usage });
        if (includesUsage) send({ ...head, object, choices: [], usage });
        send('[DONE]');
        out.close();
      })
      .catch((error) => {
        if (!hasBegun) return reject(error);
        if (signal.aborted || cancelled.signal.aborted) return out.error(error);
        send(errorOf(error));
        out.close();
      });
  });
}

/**
 * @param {Ask} ask
 * @param {string} model What the lane was loaded as.
 * @param {(notice: string) => void} warn
 * @returns {typeof fetch}
 */
export function openAiFetch(ask, model, warn) {
  return async (address, init) => {
    // Nothing is sent, so any base will do for an address without one.
    const request = new Request(address instanceof Request ? address : new URL(address, 'http://lane.invalid'), init);
    const { method, signal } = request;
    const path = new URL(request.url).pathname.replace(/\/$/, '');
    const created = Math.floor(Date.now() / 1000);
    signal.throwIfAborted();
    if (method === 'GET' && path.endsWith('/models'))
      return Response.json({
        object: 'list',
        data: [{ id: model, object: 'model', created, owned_by: 'photofinish' }],
      });
    if (method !== 'POST' || !path.endsWith('/completions')) {
      const served = 'POST /chat/completions, POST /completions and GET /models';
      return Response.json(errorOf(`A lane answers ${served}, not ${method} ${path}.`), { status: 404 });
    }
    const isChat = path.endsWith('/chat/completions');
    const form = {
      head: { id: `${isChat ? 'chat' : ''}cmpl-${Math.random().toString(36).slice(2)}`, created, model },
      isChat,
    };
    // A request's own signal follows the caller's only for as long as the request is kept.
    const given = init?.signal ?? (address instanceof Request ? address.signal : signal);
    try {
      const body = await request.json();
      const options = readBody(body, isChat, warn);
      if (!body.stream) return whole(await ask({ ...options, signal: given }), form);
      return await streamed((more) => ask({ ...options, ...more }), form, given, body.stream_options?.include_usage);
    } catch (error) {
      given.throwIfAborted();
      // Clients do not repeat a request after this status, and no failure of a lane mends by itself.
      return Response.json(errorOf(error), { status: 400 });
    }
  };
}
