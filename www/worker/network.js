// A worker's requests. For a model's file the engine's `download` decides what to ask for, and when to try again. For an
// endpoint's answer `crates/remote` does.

/** The longest silence, before a reply and within it. */
const STALL_MS = 30_000;

const NO_CORS = 'a hub on another origin must also send CORS headers';
const REFUSED_PREFLIGHT =
  'the hub or its CDN refuses the preflight that comes with a token, which Safari sends to both. Use another browser, or download the files and open them from your device';

export class Fetch {
  #controller = new AbortController();
  /** @type {ReadableStreamDefaultReader<Uint8Array> | undefined} */
  #reader;

  /**
   * @param {string} url
   * @param {number} from
   * @param {string} [token]
   */
  open(url, from, token) {
    // A plain range needs no preflight.
    return this.#ask(url, 'GET', from ? { range: `bytes=${from}-` } : {}, token);
  }

  /**
   * @param {string} url
   * @param {string} [etag]
   * @param {string} [token]
   */
  head(url, etag, token) {
    // Another origin would get a preflight for the condition, which a plain host does not answer. Its headers tell as much.
    const mayAsk = etag && new URL(url).origin === self.origin;
    // With a range, a browser asks for the file uncompressed, so the length is the file's own.
    return this.#ask(url, 'HEAD', { range: 'bytes=0-', ...(mayAsk && { 'if-none-match': `"${etag}"` }) }, token);
  }

  /**
   * @param {string} url
   * @param {string} method
   * @param {Record<string, string>} sent
   * @param {string} [token] A browser drops it at a redirect to another origin.
   */
  async #ask(url, method, sent, token) {
    // The HTTP cache would keep a second copy, and could serve a bad reply again.
    const options = /** @type {const} */ ({
      method,
      headers: { ...sent, ...(token && { authorization: `Bearer ${token}` }) },
      cache: 'no-store',
      referrerPolicy: 'no-referrer',
      signal: this.#controller.signal,
    });
    const asked = fetch(url, options).catch(async (cause) => {
      this.#controller.signal.throwIfAborted();
      // After a token, WebKit sends a preflight along a redirect too, which a CDN may refuse. An open file needs no token.
      const anonymous = token && (await fetch(url, { ...options, headers: sent }).catch(() => undefined));
      if (anonymous && anonymous.ok) return anonymous;
      throw new Error(`${cause.message}; ${anonymous ? REFUSED_PREFLIGHT : NO_CORS}`, { cause });
    });
    const { status, headers, body } = await this.#patiently(asked);
    this.#reader = body?.getReader();
    const isCompressed = (headers.get('content-encoding') ?? 'identity') !== 'identity';
    const length = isCompressed ? '' : (headers.get('content-length') ?? '');
    const isHtml = Boolean(headers.get('content-type')?.includes('html'));
    return [
      status,
      headers.get('etag') ?? headers.get('last-modified'),
      /^\d{1,15}$/.test(length) ? Number(length) : undefined,
      [headers.get('retry-after'), headers.get('ratelimit')],
      isHtml,
    ];
  }

  /**
   * Gives the reply's status. The page's Stop ends it with an `AbortError`.
   * @param {string} url
   * @param {string} key
   * @param {string} body
   */
  async post(url, key, body) {
    const { signal } = this.#controller;
    self.addEventListener('message', ({ data }) => data === 'stop' && this.end(), { signal });
    const headers = { 'content-type': 'application/json', ...(key && { authorization: `Bearer ${key}` }) };
    const options = /** @type {const} */ ({ credentials: 'omit', referrerPolicy: 'no-referrer', redirect: 'error' });
    const reply = await this.#patiently(fetch(url, { ...options, method: 'POST', headers, body, signal }));
    this.#reader = reply.body?.getReader();
    return reply.status;
  }

  async read() {
    return this.#reader && (await this.#patiently(this.#reader.read())).value;
  }

  /** A reply that is merely dropped goes on downloading. */
  end() {
    this.#controller.abort();
  }

  /**
   * @template Value
   * @param {Promise<Value>} promise
   */
  #patiently(promise) {
    const silence = () => Object.assign(new Error(`nothing came for ${STALL_MS / 1000} s`), { name: 'Silence' });
    const timer = setTimeout(() => this.#controller.abort(silence()), STALL_MS);
    // Some browsers fail a read with an error of their own, whatever the reason was.
    return promise
      .catch((error) => Promise.reject(this.#controller.signal.reason ?? error))
      .finally(() => clearTimeout(timer));
  }
}

/** @param {number} seconds */
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
