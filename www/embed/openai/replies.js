// What the replies of `lane.fetch` share.

/** @typedef {import('../../embed.js').Generation} Generation */
/** @typedef {{ generation: Generation, promptTokens: number }} Answer */
/** @typedef {(options: import('../../embed.js').GenerateOptions | import('../../embed.js').ChatOptions) => Promise<Answer>} Ask */
/** @typedef {(data: object | string, event?: string) => void} Send */

/**
 * One request of one kind.
 * @typedef {object} Exchange
 * @property {Parameters<Ask>[0]} options
 * @property {(answer: Answer) => object} whole
 * @property {(send: Send) => Events} events
 */

/**
 * @typedef {object} Events
 * @property {(token: import('../../embed.js').Token) => void} token
 * @property {(answer: Answer) => void} end
 * @property {(error: unknown) => void} fail
 */

const ENCODER = new TextEncoder();

/** @param {string} start */
export const randomId = (start) => `${start}${Math.random().toString(36).slice(2)}`;

/** @param {unknown} error */
export const errorOf = (error) => ({
  error: {
    message: error instanceof Error ? error.message : `${error}`,
    type: 'invalid_request_error',
    param: null,
    code: null,
  },
});

/**
 * It resolves at the first event, so that a request that cannot be served still gets its status.
 * @param {Ask} ask
 * @param {Exchange} exchange
 * @param {AbortSignal} signal
 * @returns {Promise<Response>}
 */
export function streamed(ask, exchange, signal) {
  const cancelled = new AbortController();
  /** @type {ReadableStreamDefaultController<Uint8Array>} */
  let out;
  let hasBegun = false;
  const body = new ReadableStream({ start: (controller) => (out = controller), cancel: () => cancelled.abort() });
  return new Promise((resolve, reject) => {
    const events = exchange.events((data, event) => {
      const name = event ? `event: ${event}\n` : '';
      out.enqueue(ENCODER.encode(`${name}data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`));
      if (!hasBegun) resolve(new Response(body, { headers: { 'content-type': 'text/event-stream' } }));
      hasBegun = true;
    });
    ask({ ...exchange.options, onToken: events.token, signal: AbortSignal.any([signal, cancelled.signal]) })
      .then((answer) => {
        events.end(answer);
        out.close();
      })
      .catch((error) => {
        if (!hasBegun) return reject(error);
        if (signal.aborted || cancelled.signal.aborted) return out.error(error);
        events.fail(error);
        out.close();
      });
  });
}
