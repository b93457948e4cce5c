// A remote lane's worker. It answers the page as any lane does, from an OpenAI-compatible stream.

import { events } from './event-stream.js';

/** @typedef {{ url: string, tier: string, key: string }} Endpoint */
/** @typedef {{ prompt: any, maxTokens: number, sampling: { temperature: number, topP: number, seed: number } }} CompletionRequest */

/** A message for the visitor, which follows the endpoint's origin. */
class Refusal extends Error {}

/** @type {Record<number, string>} */
const WAYS_OUT = {
  401: 'It needs a key, or did not accept this one. Check the lane’s key.',
  403: 'The key has no access to this model. Check both.',
  404: 'Check the model’s name, and the address, which mostly ends in /v1. An endpoint that only chats needs Chat.',
  429: 'It is limiting requests, or the key’s quota is used up. Wait, then race again.',
};

const LOCAL_HOST = /^(localhost|.+\.local(host)?|\[::1\]|(127|10|192\.168|172\.(1[6-9]|2\d|3[01]))\.[\d.]+)$/;
const LOCAL_WAY_OUT =
  ' A local server also needs the browser’s permission for the local network, and Ollama needs this page’s origin in OLLAMA_ORIGINS.';

/**
 * @param {Endpoint} endpoint
 * @param {string} model
 * @param {CompletionRequest} request
 */
function compose({ url, tier }, model, { prompt, maxTokens, sampling }) {
  const address = new URL(url.trim());
  const path = address.pathname.replace(/\/+$/, '');
  const isChat = Boolean(prompt.chat) || path.endsWith('/chat/completions');
  address.pathname = `${path.replace(/(\/chat)?\/completions$/, '') || '/v1'}${isChat ? '/chat' : ''}/completions`;
  // They went through f32.
  const [temperature, top_p] = [sampling.temperature, sampling.topP].map((value) => Number(value.toPrecision(6)));
  const body = {
    model: model || undefined,
    ...(isChat
      ? { messages: prompt.chat?.messages ?? [{ role: 'user', content: prompt.text }] }
      : { prompt: prompt.text }),
    max_tokens: maxTokens,
    temperature,
    top_p,
    seed: sampling.seed,
    service_tier: tier.trim() || undefined,
    chat_template_kwargs: prompt.chat?.skips_thinking ? { enable_thinking: false } : undefined,
    stream: true,
    stream_options: { include_usage: true },
  };
  return { address, body: JSON.stringify(body) };
}

/** @param {Endpoint} endpoint */
const keyOf = ({ key }) => key.trim().replace(/^Bearer\s+/i, '');

/**
 * @param {any} reply What an endpoint sent with an error.
 * @returns {string}
 */
function reason(reply) {
  if (Array.isArray(reply)) return reply.map(reason).filter(Boolean).join('; ');
  if (typeof reply === 'string') return reply.trim();
  return reply ? reason(reply.error ?? reply.detail ?? reply.message ?? reply.msg) : '';
}

/**
 * @param {Endpoint} endpoint
 * @param {any} reply
 */
function quote(endpoint, reply) {
  // Some endpoints repeat a key that they refuse. A short one can also be a part of any word.
  const key = keyOf(endpoint).replace(/\W/g, '\\$&');
  const repeated = new RegExp(key.length < 12 ? `(?<![\\w-])${key}(?![\\w-])` : key, 'g');
  const words = key ? reason(reply).replace(repeated, '[key]') : reason(reply);
  return words && ` It said: “${words.slice(0, 400)}”`;
}

/**
 * The JSON or the plain text of a reply. A web page says nothing that is worth quoting.
 * @param {Response} reply
 */
async function contents(reply) {
  const text = await reply.text().catch(() => '');
  try {
    return JSON.parse(text);
  } catch {
    return text.trimStart().startsWith('<') ? '' : text;
  }
}

/**
 * @param {Endpoint} endpoint
 * @param {ReturnType<typeof compose>} composed
 * @param {AbortSignal} signal
 */
async function send(endpoint, { address, body }, signal) {
  const key = keyOf(endpoint);
  if (/[^ -~]/.test(key))
    throw new Refusal('cannot be sent this key, which has a character that no key has. Paste it again.');
  const headers = { 'content-type': 'application/json', ...(key && { authorization: `Bearer ${key}` }) };
  // A redirect would take the prompt to a place that the visitor has not allowed.
  const options = /** @type {const} */ ({
    method: 'POST',
    credentials: 'omit',
    referrerPolicy: 'no-referrer',
    redirect: 'error',
  });
  const reply = await fetch(address, { ...options, headers, body, signal }).catch(() => {
    const wayOut = LOCAL_HOST.test(address.hostname) ? LOCAL_WAY_OUT : '';
    throw new Refusal(
      `could not be reached. Check the address. It must send CORS headers, and must not redirect.${wayOut}`,
    );
  });
  if (!reply.ok) {
    const wayOut =
      WAYS_OUT[reply.status] ?? (reply.status < 500 ? 'Check the model’s name and the settings.' : 'Try again later.');
    throw new Refusal(`answered with HTTP ${reply.status}. ${wayOut}${quote(endpoint, await contents(reply))}`);
  }
  if (!reply.body || /json|html/.test(reply.headers.get('content-type') ?? '')) {
    throw new Refusal(
      `did not answer with a stream. Check that the address is an OpenAI-compatible endpoint’s.${quote(endpoint, await contents(reply))}`,
    );
  }
  return reply.body;
}

/**
 * @param {Endpoint} endpoint
 * @param {string} model
 * @param {CompletionRequest} request
 * @param {AbortSignal} signal
 * @param {(news: object) => void} tell
 */
async function generate(endpoint, model, request, signal, tell) {
  const began = performance.now();
  const body = await send(endpoint, compose(endpoint, model, request), signal);
  /** @type {{ id: number, text: string, atMs: number }[]} One for each event with text. A stream has no ids. */
  const chunks = [];
  let usage, finish;
  const broken = (/** @type {string} */ how) =>
    new Refusal(`broke off its answer after piece ${chunks.length}. Race again.${how}`);
  try {
    for await (const data of events(body)) {
      if (data.trim() === '[DONE]') {
        finish ??= 'stop';
        break;
      }
      const event = JSON.parse(data);
      if (event.error) throw broken(quote(endpoint, event));
      const { text: plain, delta, finish_reason } = event.choices?.[0] ?? {};
      const text = plain || delta?.content || delta?.reasoning_content || delta?.reasoning;
      if (text && typeof text === 'string') {
        chunks.push({ id: 0, text, atMs: performance.now() - began });
        tell({ tokens: chunks.slice(-1) });
      }
      [usage, finish] = [event.usage ?? usage, finish_reason ?? finish];
      if (chunks.length > 2 * request.maxTokens + 16)
        throw new Refusal('wrote far past Max tokens. Use an endpoint that keeps to it.');
    }
  } catch (error) {
    throw error instanceof Refusal ? error : broken(error instanceof SyntaxError ? ' An event was not JSON.' : '');
  }
  if (!finish) throw broken('');
  if (!chunks.length) throw new Refusal('wrote nothing. Try another prompt, or more tokens.');

  // Reasoning that an endpoint keeps to itself was written before the first piece.
  const hidden = usage?.completion_tokens_details?.reasoning_tokens ?? 0;
  const counted = [usage?.completion_tokens - hidden, usage?.completion_tokens].find(
    (count) => Number.isInteger(count) && count >= chunks.length && count <= 2 * request.maxTokens + 16,
  );
  if (!counted)
    tell({
      notice:
        'The endpoint did not count its tokens, so its speed is an estimate that takes each piece of the stream as one.',
    });
  const [tokens, ttftMs, lastMs] = [counted ?? chunks.length, chunks[0].atMs, chunks[chunks.length - 1].atMs];
  // The first piece is left out, as a lane's first token is.
  const decodeTokensPerS = lastMs > ttftMs ? ((tokens - tokens / chunks.length) * 1000) / (lastMs - ttftMs) : undefined;
  const pieces = chunks.map(({ text }) => text);
  const stop = finish === 'length' ? 'length' : 'end';
  return {
    promptIds: [],
    ids: Array(tokens).fill(0),
    text: pieces.join(''),
    pieces,
    stop,
    timing: { ttftMs, decodeTokensPerS },
  };
}

/**
 * @param {Endpoint} endpoint
 * @param {unknown} error
 */
function explain(endpoint, error) {
  const said = error instanceof Refusal ? error.message : 'is not a valid address. Correct it.';
  return `${endpoint.url} ${said}`;
}

/**
 * The whole text, for a local lane whose strategy has a remote partner. There is none if the page says Stop.
 * @param {Endpoint} endpoint
 * @param {string} model
 * @param {CompletionRequest} request
 */
export async function consult(endpoint, model, request) {
  const running = new AbortController();
  self.addEventListener('message', ({ data }) => data === 'stop' && running.abort(), { signal: running.signal });
  try {
    return (await generate(endpoint, model, request, running.signal, () => {})).text;
  } catch (error) {
    if (running.signal.aborted) return undefined;
    throw new Error(explain(endpoint, error), { cause: error });
  } finally {
    running.abort();
  }
}

/** The page sends the endpoint first, then its requests. */
export default function serve() {
  /** @type {Endpoint} */
  let endpoint;
  let [model, running] = ['', new AbortController()];

  /** @param {any} request */
  async function answer(request) {
    if (request.open) {
      model = request.open.source.id;
      return { opened: { precision: request.open.precision, peakBytes: 0, vocabulary: '', context: 0 } };
    }
    if (request === 'load') return { loaded: { weightBytes: 0 } };
    if (!request.generate) return 'done';
    running = new AbortController();
    try {
      return {
        generated: await generate(endpoint, model, request.generate, running.signal, (news) => self.postMessage(news)),
      };
    } catch (error) {
      return running.signal.aborted ? 'stopped' : { failed: { input: explain(endpoint, error) } };
    } finally {
      running.abort();
    }
  }

  self.onmessage = async ({ data }) => {
    if (data === 'stop') running.abort();
    else if (data.url) endpoint = data;
    else self.postMessage(await answer(data));
  };
  self.postMessage('ready');
}
