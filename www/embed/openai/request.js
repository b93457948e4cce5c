// Reads a request in OpenAI's words as the options of `lane.generate`.

/** A chat has no limit of its own but the context, and OpenAI's default for a text is this short. */
const MAX_TOKENS = { chat: 1_000_000, text: 16 };

/** @type {Record<string, (value: any) => boolean>} What a lane cannot do, and the values that ask for none of it. */
const UNSUPPORTED = {
  n: (count) => count === 1,
  best_of: (count) => count === 1,
  functions: (functions) => !functions.length,
  frequency_penalty: (penalty) => !penalty,
  presence_penalty: (penalty) => !penalty,
  logit_bias: (bias) => !Object.keys(bias).length,
  min_p: (share) => !share,
  echo: (echoes) => !echoes,
  suffix: (suffix) => !suffix,
};
/** They are the caller's to read, or mean nothing on a device. */
const PASSED_OVER = ['model', 'stream', 'stream_options', 'user', 'metadata', 'store'];

/** @param {any} message */
function readMessage(message) {
  const { role, content } = message ?? {};
  const isAllText = Array.isArray(content) && content.every((part) => typeof part?.text === 'string');
  return {
    ...message,
    role: role === 'developer' ? 'system' : role,
    content: isAllText ? content.map(({ text }) => text).join('') : content === null ? '' : content,
  };
}

/** @param {any} format */
function schemaOf(format) {
  if (!format || format.type === 'text') return undefined;
  if (format.type === 'json_object') return { type: 'object' };
  if (format.type === 'json_schema' && format.json_schema?.schema) return format.json_schema.schema;
  throw new TypeError('The response_format must be text, json_object, or json_schema with a schema.');
}

/**
 * Clients send none or a negative one to ask for another answer each time, and some send the time.
 * @param {any} seed
 */
function seedOf(seed = -1) {
  if (!Number.isInteger(seed)) return seed;
  return seed < 0 ? Math.floor(Math.random() * 2 ** 32) : seed % 2 ** 32;
}

/**
 * @param {unknown} body
 * @param {boolean} isChat
 * @param {(notice: string) => void} warn
 */
export function readBody(body, isChat, warn) {
  if (!body || typeof body !== 'object') throw new TypeError('The body must be a JSON object.');
  const given = Object.fromEntries(Object.entries(body).filter(([, value]) => value !== null));
  const {
    messages,
    prompt,
    max_completion_tokens,
    max_tokens,
    temperature,
    top_p = 1,
    top_k = 0,
    repeat_penalty,
    repetition_penalty = repeat_penalty,
    seed,
    stop = [],
    response_format,
    logprobs,
    top_logprobs,
    chat_template_kwargs,
    tools,
    tool_choice,
    parallel_tool_calls,
    ...others
  } = given;
  for (const [name, value] of Object.entries(others)) {
    if (!Object.hasOwn(UNSUPPORTED, name)) {
      if (!PASSED_OVER.includes(name)) warn(`lane.fetch has no parameter “${name}”, so it has no effect.`);
    } else if (!UNSUPPORTED[name](value)) throw new TypeError(`The parameter ${name} is not supported. Leave it out.`);
  }
  if (!isChat && tools?.length) throw new TypeError('Only a chat can have tools. Post it to /chat/completions.');
  const maxTokens = max_completion_tokens ?? max_tokens ?? MAX_TOKENS[isChat ? 'chat' : 'text'];
  return {
    // The lane's own check names what is wrong with either.
    messages: isChat ? (Array.isArray(messages) ? messages.map(readMessage) : []) : messages,
    prompt: Array.isArray(prompt) && prompt.length === 1 ? prompt[0] : prompt,
    maxTokens: maxTokens === -1 ? MAX_TOKENS.chat : maxTokens,
    temperature,
    topP: top_p,
    topK: top_k === -1 ? 0 : top_k,
    repetitionPenalty: repetition_penalty,
    seed: seedOf(seed),
    stop: [stop].flat().filter((text) => text !== ''),
    schema: schemaOf(response_format),
    logprobs: top_logprobs ?? logprobs,
    thinking: chat_template_kwargs?.enable_thinking,
    tools,
    toolChoice: tool_choice,
    parallelToolCalls: parallel_tool_calls,
  };
}
