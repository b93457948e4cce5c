// Stores and reads the pieces of a file. They are read into a buffer that is used again, since a fresh buffer for each
// piece costs more in page faults than the reading does.

/** Pieces differ a little in length, so buffers come in steps. */
const STEP_BYTES = 1 << 20;
/** Nothing is set aside for a longer piece, since a damaged manifest can claim any length. */
const MOST_BYTES = 16 << 20;

/**
 * Chromium collects a cached response that nothing holds, even in the middle of a read, which then never ends.
 * @type {Map<Response, ReadableStreamBYOBReader>}
 */
const beingRead = new Map();

/**
 * Frees the bytes now, where the browser can. Otherwise a whole model's worth of them can await collection.
 * @param {Uint8Array | undefined} bytes
 */
export function release(bytes) {
  if (bytes) Reflect.get(bytes.buffer, 'transfer')?.call(bytes.buffer, 0);
}

/** @param {Response} response */
function fillingReader(response) {
  try {
    return response.body?.getReader({ mode: 'byob' });
  } catch {
    // Some browsers' responses are no byte streams.
    return undefined;
  }
}

/**
 * It stops reading once there is more than `length`.
 * @param {ReadableStreamBYOBReader} reader
 * @param {number} length
 * @param {ArrayBuffer} buffer Longer than that.
 */
async function fill(reader, length, buffer) {
  for (let filled = 0; ;) {
    const { value, done } = await reader.read(new Uint8Array(buffer, filled));
    if (!value) throw new Error('The reading was cancelled.');
    buffer = value.buffer;
    filled = filled + value.length;
    if (done || filled > length) return new Uint8Array(buffer, 0, filled);
  }
}

/**
 * @param {Response} response
 * @param {number} length What the piece should have.
 * @param {Uint8Array<ArrayBuffer> | undefined} spare An earlier piece, which this uses up.
 */
export async function readPiece(response, length, spare) {
  const reader = length <= MOST_BYTES && fillingReader(response);
  const fits = reader && spare && spare.buffer.byteLength > length;
  if (!fits) release(spare);
  if (!reader) return new Uint8Array(await response.arrayBuffer());
  const buffer = fits ? spare.buffer : new ArrayBuffer(length - (length % STEP_BYTES) + STEP_BYTES);
  beingRead.set(response, reader);
  return fill(reader, length, buffer).finally(() => beingRead.delete(response));
}

/**
 * @param {Uint8Array} one
 * @param {Uint8Array} other
 */
function isEqual(one, other) {
  if (one.length !== other.length) return false;
  const words = one.length >> 2;
  const [ours, theirs] = [one, other].map(({ buffer }) => new Int32Array(buffer, 0, words));
  for (let at = 0; at < words; at++) if (ours[at] !== theirs[at]) return false;
  return one.subarray(4 * words).every((byte, at) => byte === other[4 * words + at]);
}

/**
 * A piece counts as stored only once it has been read back.
 * @param {Cache} cache
 * @param {string} key
 * @param {Uint8Array<ArrayBuffer>} bytes They start their buffer, which this uses up.
 */
export async function storePiece(cache, key, bytes) {
  // WebKit's response makes no copy, so the bytes are released only afterwards.
  await cache.put(key, new Response(bytes));
  const response = await cache.match(key);
  const stored = response && (await readPiece(response, bytes.length, undefined));
  const isIntact = stored && isEqual(stored, bytes);
  release(bytes);
  release(stored);
  if (!isIntact) throw new Error('what it stored did not read back');
}
