// An OpenAI-compatible endpoint on loopback, whose answer a test can replace.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

export const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
export const piece = (text, finish_reason = null) => event({ choices: [{ text, finish_reason }] });

/** Three pieces, a while apart. */
export async function answer(response, usage = { completion_tokens: 6 }) {
  response.setHeader('content-type', 'text/event-stream');
  for (const text of ['<b>One', ' two', ' three'])
    await new Promise((resolve) => response.write(piece(text), () => setTimeout(resolve, 30)));
  response.end(`${piece('', 'length')}${event({ choices: [], usage })}data: [DONE]\n\n`);
}

export async function startEndpoint(t) {
  const endpoint = { asked: [], answer };
  const server = createServer(async (request, response) => {
    response
      .setHeader('access-control-allow-origin', '*')
      .setHeader('access-control-allow-headers', 'authorization, content-type');
    if (request.method === 'OPTIONS') return void response.end();
    endpoint.asked.push({ url: request.url, key: request.headers.authorization, ...(await json(request)) });
    endpoint.answer(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  t.after(close);
  return Object.assign(endpoint, {
    close,
    port: server.address().port,
    url: `http://127.0.0.1:${server.address().port}/v1`,
  });
}
