// Reads server-sent events.

import { createParser } from '../generated/eventsource-parser.js';

/** A chunk of an answer is a few hundred characters. */
const MAX_EVENT_LENGTH = 1_000_000;

/**
 * Yields the data of each whole event. An event that the stream ends in the middle of is dropped.
 * @param {ReadableStream<Uint8Array>} body
 */
export async function* events(body) {
  /** @type {string[]} */
  const found = [];
  const parser = createParser({
    maxBufferSize: MAX_EVENT_LENGTH,
    onEvent: (/** @type {{ data: string }} */ { data }) => found.push(data),
    onError(/** @type {Error & { type: string }} */ error) {
      // The other errors are fields that a reader must ignore.
      if (error.type === 'max-buffer-size-exceeded') throw error;
    },
  });
  const [reader, decoder] = [body.getReader(), new TextDecoder()];
  for (let read; !(read = await reader.read()).done;) {
    parser.feed(decoder.decode(read.value, { stream: true }));
    yield* found.splice(0);
  }
  // The parser holds back a line that ends in CR until it sees what follows. This unfinished comment releases it.
  parser.feed(':\r');
  yield* found;
}
