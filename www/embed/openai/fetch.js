// `lane.fetch`: OpenAI's completions, chats, responses and list of models, answered by a lane.

import { completion } from './completions.js';
import { errorOf, streamed } from './replies.js';
import { response } from './responses.js';

const SERVED = 'POST /chat/completions, POST /responses, POST /completions and GET /models';

/**
 * @param {import('./replies.js').Ask} ask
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
    if (method !== 'POST' || !/\/(completions|responses)$/.test(path))
      return Response.json(errorOf(`A lane answers ${SERVED}, not ${method} ${path}.`), { status: 404 });
    const read = path.endsWith('/responses') ? response : completion;
    // A request's own signal follows the caller's only for as long as the request is kept.
    const given = init?.signal ?? (address instanceof Request ? address.signal : signal);
    try {
      const body = await request.json();
      const exchange = read(body, { model, created, isChat: path.endsWith('/chat/completions') }, warn);
      if (body.stream) return await streamed(ask, exchange, given);
      return Response.json(exchange.whole(await ask({ ...exchange.options, signal: given })));
    } catch (error) {
      given.throwIfAborted();
      // Clients do not repeat a request after this status, and no failure of a lane mends by itself.
      return Response.json(errorOf(error), { status: 400 });
    }
  };
}
