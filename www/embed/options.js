// Reads the options of the JavaScript API. The page's form checks their values.

import { IS_NODE, located } from './node.js';

/** Those of `load` and of `compare`. */
export const LANE_OPTIONS = ['model', 'backend', 'hub', 'token', 'threads', 'kv', 'onProgress', 'signal'];
const MAX_THREADS = 64;
const MAX_ALTERNATIVES = 20;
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
export function warnOfUnknown(call, options, known) {
  for (const name of Object.keys(options).filter((name) => !known.includes(name)))
    console.warn(`${call}() has no option “${name}”, so it has no effect. The options are ${known.join(', ')}.`);
}

/**
 * @param {string} name
 * @param {number} value
 * @param {number} least
 */
export function wholeNumber(name, value, least, most = 2 ** 31) {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new TypeError(`${name} must be a whole number from ${least} to ${most}, not “${value}”.`);
}

/** @param {import('../embed.js').LoadOptions} options */
function settingsOf({ strategy, screen, kv }) {
  if (typeof (screen ?? true) !== 'boolean') throw new TypeError(`screen must be true or false, not “${screen}”.`);
  const settings = strategy ? [strategy] : [];
  if (typeof screen === 'boolean') settings.push(screen ? 'screen=on' : 'screen=off');
  if (kv !== undefined && kv !== null) settings.push(`kv=${kv}`);
  return settings.join(';');
}

/** @param {import('../embed.js').LoadOptions} options */
export function laneParameters(options) {
  const { model, precision = 'int8', backend, hub, token, threads, key } = options;
  if (threads !== undefined) wholeNumber('Threads', threads, 1, MAX_THREADS);
  const place = IS_NODE && model ? located(`${model}`) : model;
  return toParameters({ model: place, precision, backend, hub, token, threads, strategy: settingsOf(options), key });
}

/**
 * As the form's field takes them.
 * @param {string} name
 * @param {unknown} texts
 */
function listOfTexts(name, texts) {
  if (texts === undefined || texts === null) return undefined;
  // Half of a character has no UTF-8, so the form could not read its JSON.
  const isText = (/** @type {unknown} */ text) => typeof text === 'string' && !/\p{Surrogate}/u.test(text);
  if (Array.isArray(texts) && texts.every(isText) && (texts.length || name === 'stop')) return JSON.stringify(texts);
  throw new TypeError(`The option ${name} must be a list of strings, such as ["yes", "no"].`);
}

/**
 * Zod also hides this mark in the plain object that it makes of one.
 * @param {unknown} schema
 */
function isLibrarySchema(schema) {
  if (!(schema instanceof Object) || !('~standard' in schema)) return false;
  return Object.getPrototypeOf(schema) !== Object.prototype || Object.keys(schema).includes('~standard');
}

/** @param {unknown} schema */
function schemaText(schema) {
  if (schema === undefined || schema === null) return undefined;
  if (isLibrarySchema(schema))
    throw new TypeError('The schema must be a JSON Schema. Convert it first, as with z.toJSONSchema(schema).');
  if (typeof schema === 'string' && !schema.trim())
    throw new TypeError('The schema is empty. Give a JSON Schema, or leave it out.');
  return typeof schema === 'string' ? schema : JSON.stringify(schema);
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
 * @param {typeof import('../photofinish-api.js').planRequest} planRequest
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
    logprobs,
  } = options;
  const constraints = {
    stop: listOfTexts('stop', typeof options.stop === 'string' ? [options.stop] : options.stop),
    choices: listOfTexts('choices', options.choices),
    schema: schemaText(options.schema),
  };
  const chat = options.chat ?? Boolean(messages || system);
  const settings = {
    prompt,
    system,
    chat,
    thinking,
    maxTokens,
    temperature,
    topK,
    topP,
    repetitionPenalty,
    seed,
    ...constraints,
  };
  if (messages ? prompt !== undefined : typeof prompt !== 'string') {
    const wayOut = messages
      ? 'Give a prompt or messages, not both.'
      : 'The prompt must be a string, as in generate({ prompt: "Once upon" }).';
    throw new TypeError(wayOut);
  }
  warnOfUnknown('generate', options, [...Object.keys(settings), 'messages', 'logprobs', 'onToken', 'signal']);
  if (typeof (system ?? '') !== 'string') throw new TypeError('The system prompt must be a string.');
  if (!chat && (messages || system))
    throw new TypeError('Messages and a system prompt make a chat. Remove chat: false.');
  if (!chat && thinking === false) throw new TypeError('Thinking can be switched off only in a chat. Add chat: true.');
  const request = planRequest(toParameters(settings));
  if (logprobs || logprobs === 0)
    request.logprobs = logprobs === true ? 0 : wholeNumber('The count of logprobs', logprobs, 0, MAX_ALTERNATIVES);
  if (!messages) return request;
  return {
    ...request,
    prompt: { chat: { begun: '', ...request.prompt.chat, messages: readMessages(messages, system) } },
  };
}
