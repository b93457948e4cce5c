// Reads the options of the JavaScript API. The page's form checks their values.

import { isLibrarySchema, readMessages, readTools } from './messages.js';
import { IS_NODE, located } from './node.js';

/** Those of `load` and of `compare`. */
export const LANE_OPTIONS = ['model', 'backend', 'hub', 'token', 'threads', 'kv', 'onProgress', 'signal'];
const MAX_THREADS = 64;
const MAX_ALTERNATIVES = 20;
/** A call that is cut short is of no use. */
const TOKENS_WITH_TOOLS = 512;
const CHAT_OPTIONS = ['messages', 'tools', 'toolChoice', 'parallelToolCalls'];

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
  const { model, precision = 'int8', backend, hub, token, threads, key, storePrompts } = options;
  if (typeof (storePrompts ?? true) !== 'boolean')
    throw new TypeError(`storePrompts must be true or false, not “${storePrompts}”.`);
  if (threads !== undefined) wholeNumber('Threads', threads, 1, MAX_THREADS);
  const place = IS_NODE && model ? located(`${model}`) : model;
  return toParameters({
    model: place,
    precision,
    backend,
    hub,
    token,
    threads,
    strategy: settingsOf(options),
    key,
    storePrompts,
  });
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
  const tools = readTools(options);
  const chat = options.chat ?? Boolean(messages || system || tools);
  const settings = {
    prompt,
    system,
    chat,
    thinking,
    maxTokens: maxTokens ?? (tools && TOKENS_WITH_TOOLS),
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
  warnOfUnknown('generate', options, [...Object.keys(settings), ...CHAT_OPTIONS, 'logprobs', 'onToken', 'signal']);
  if (typeof (system ?? '') !== 'string') throw new TypeError('The system prompt must be a string.');
  if (!chat && (messages || system || tools))
    throw new TypeError('Messages, tools and a system prompt make a chat. Remove chat: false.');
  if (!chat && thinking === false) throw new TypeError('Thinking can be switched off only in a chat. Add chat: true.');
  const request = planRequest(toParameters(settings));
  if (logprobs || logprobs === 0)
    request.logprobs = logprobs === true ? 0 : wholeNumber('The count of logprobs', logprobs, 0, MAX_ALTERNATIVES);
  if (!messages && !tools) return request;
  const planned = request.prompt.chat;
  const all = messages ? readMessages(messages, system) : (planned?.messages ?? []);
  return { ...request, prompt: { chat: { begun: '', ...planned, messages: all, tools } } };
}
