// A worker's requests for model files. The engine's `download` decides what to ask for, and when to try again.

/** The longest silence, before a reply and within it. */
const STALL_MS = 30_000;

export class Fetch {
  #controller = new AbortController();
  /** @type {ReadableStreamDefaultReader<Uint8Array> | undefined} */
  #reader;

  /**
   * @param {string} url
   * @param {number} from
   * @param {string} [token] A browser drops it at a redirect to another origin.
   */
  async open(url, from, token) {
    // The HTTP cache would keep a second copy, and could serve a bad reply again. A plain range needs no preflight.
    const options = /** @type {const} */ ({
      cache: 'no-store',
      referrerPolicy: 'no-referrer',
      signal: this.#controller.signal,
    });
    const sent = { ...(from && { range: `bytes=${from}-` }), ...(token && { authorization: `Bearer ${token}` }) };
    const asked = fetch(url, { ...options, headers: sent }).catch((cause) => {
      throw (
        this.#controller.signal.reason ??
        new Error(`${cause.message}; a hub on another origin must also send CORS headers`, { cause })
      );
    });
    const { status, headers, body } = await this.#patiently(asked);
    this.#reader = body?.getReader();
    const length = headers.get('content-length') ?? '';
    const isHtml = Boolean(headers.get('content-type')?.includes('html'));
    return [
      status,
      headers.get('etag') ?? headers.get('last-modified'),
      /^\d{1,15}$/.test(length) ? Number(length) : undefined,
      [headers.get('retry-after'), headers.get('ratelimit')],
      isHtml,
    ];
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
    const timer = setTimeout(
      () => this.#controller.abort(new Error(`nothing came for ${STALL_MS / 1000} s`)),
      STALL_MS,
    );
    return promise.finally(() => clearTimeout(timer));
  }
}

/** @param {number} seconds */
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
