// Reads the options of the JavaScript API. The page's form checks their values.

const MAX_THREADS = 64;
const ROLES = ['system', 'user', 'assistant'];

/** @param {Record<string, unknown>} options */
function toParameters(options) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== null);
  const dashed = (/** @type {string} */ name) => name.replace(/[A-Z]/g, '-$&').toLowerCase();
  return new URLSearchParams(given.map(([name, value]) => [dashed(name), String(value)]));
}

/**
 * @param {string} call
 * @param {object} options
 * @param {string[]} known
 */
function warnOfUnknown(call, options, known) {
  for (const name of Object.keys(options).filter((name) => !known.includes(name)))
    console.warn(`${call}() has no option “${name}”, so it has no effect. The options are ${known.join(', ')}.`);
}

/** @param {import('../embed.js').LoadOptions} options */
export function laneParameters(options) {
  const { model, precision = 'int8', backend, hub, token, threads, strategy, key } = options;
  const settings = { model, precision, backend, hub, token, threads, strategy, key };
  warnOfUnknown('load', Object(options), [...Object.keys(settings), 'onProgress', 'signal']);
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS)) {
    throw new TypeError(`Threads must be a whole number from 1 to ${MAX_THREADS}, not “${threads}”.`);
  }
  return toParameters(settings);
}

/**
 * @param {import('../embed.js').Message[]} messages
 * @param {string} [system]
 */
function readMessages(messages, system) {
  if (!Array.isArray(messages) || !messages.length)
    throw new TypeError('The messages must be a list such as [{ role: "user", content: "Hello" }].');
  const wrong = messages.findIndex((one) => !ROLES.includes(one?.role) || typeof one.content !== 'string');
  if (wrong >= 0)
    throw new TypeError(`Message ${wrong + 1} needs a role of ${ROLES.join(', ')}, and a string as its content.`);
  if (system && messages[0].role === 'system')
    throw new TypeError('The messages already begin with a system prompt. Leave that out, or the option system.');
  const all = system?.trim() ? [{ role: 'system', content: system }, ...messages] : messages;
  return all.map(({ role, content }) => ({ role, content }));
}

/**
 * @param {Partial<import('../embed.js').GenerateOptions & import('../embed.js').ChatOptions>} options
 * @param {typeof import('../photofinish-page.js').planRequest} planRequest
 */
export function readRequest(options, planRequest) {
  const {
    prompt,
    messages,
    system,
    thinking,
    maxTokens,
    temperature = 0,
    topK,
    topP,
    repetitionPenalty,
    seed,
  } = options;
  const chat = options.chat ?? Boolean(messages || system);
  const settings = { prompt, system, chat, thinking, maxTokens, temperature, topK, topP, repetitionPenalty, seed };
  if (messages ? prompt !== undefined : typeof prompt !== 'string') {
    const wayOut = messages
      ? 'Give a prompt or messages, not both.'
      : 'The prompt must be a string, as in generate({ prompt: "Once upon" }).';
    throw new TypeError(wayOut);
  }
  warnOfUnknown('generate', options, [...Object.keys(settings), 'messages', 'onToken', 'signal']);
  if (typeof (system ?? '') !== 'string') throw new TypeError('The system prompt must be a string.');
  if (!chat && (messages || system))
    throw new TypeError('Messages and a system prompt make a chat. Remove chat: false.');
  if (!chat && thinking === false) throw new TypeError('Thinking can be switched off only in a chat. Add chat: true.');
  const request = planRequest(toParameters(settings));
  if (!messages) return request;
  return {
    ...request,
    prompt: { chat: { begun: '', ...request.prompt.chat, messages: readMessages(messages, system) } },
  };
}
