// Ways for the hub to misbehave, and a model that is large enough to be cut off in its middle.

import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

import { sendFile } from './rig/site.js';

export const WEIGHTS = 'model.safetensors';

/** Puts 9 MB that no model reads before a folder's tensors. A seed gives other bytes. Returns the file. */
export function pad(folder, seed = 'a') {
  const file = readFileSync(join(folder, WEIGHTS));
  const start = 8 + Number(file.readBigUInt64LE());
  const { padding: earlier, __metadata__, ...tensors } = JSON.parse(file.subarray(8, start));
  const padding = createHash('shake256', { outputLength: 9e6 }).update(seed).digest();
  const before = earlier?.shape[0] ?? 0;
  for (const tensor of Object.values(tensors))
    tensor.data_offsets = tensor.data_offsets.map((offset) => offset - before + padding.length);
  const header = Buffer.from(
    JSON.stringify({
      __metadata__,
      ...tensors,
      padding: { dtype: 'U8', shape: [padding.length], data_offsets: [0, padding.length] },
    }),
  );
  const padded = Buffer.concat([
    Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer),
    header,
    padding,
    file.subarray(start + before),
  ]);
  writeFileSync(join(folder, WEIGHTS), padded);
  return padded;
}

/** Each fault answers one request, in order. After them the file comes. */
export const inTurn =
  (...faults) =>
  (response, path) =>
    (faults.shift() ?? sendFile)(response, path);

/** Sends the file up to this byte, which can count from its end, then calls `then`. */
export const upTo = (end, then) => (response, path) => {
  const bytes = readFileSync(path);
  response.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, end), () => then(response));
};

// A browser drops what it has not read yet when a connection fails.
export const cutAt = (end) => upTo(end, (response) => setTimeout(() => response.destroy(), 500));
export const stallAt = (end) => upTo(end, () => {});
export const status = (code, headers) => (response) => response.writeHead(code, headers).end();
export const send = (body, headers) => (response) => response.writeHead(200, headers).end(body);
const ignoreRange = (response, path) => response.end(readFileSync(path));
const signIn = send('<!doctype html><p>Sign in', { 'content-type': 'text/html' });
const redirect = (response) => response.writeHead(302, { location: `${response.req.url}?signed` }).end();

function withoutLength(response, path) {
  response.write(readFileSync(path));
  response.end();
}

function compressed(response, path) {
  const body = gzipSync(readFileSync(path), { level: 1 });
  response.writeHead(200, { 'content-encoding': 'gzip', 'content-length': body.length }).end(body);
}

/** What a download must come through unaided: its name, its faults, and whether the last request must ask for a range. */
export const SURVIVED = [
  ['a cut in the header', [cutAt(5)], false],
  ['a cut before the last byte', [cutAt(-1)], true],
  ['a stall', [stallAt(5e6)], true],
  ['no reply at all', [() => {}], false],
  ['a 429 and a 502', [status(429, { 'retry-after': '1' }), status(502)], false],
  ['redirects around a cut', [redirect, cutAt(5e6), redirect], true],
  ['a range that is ignored', [cutAt(5e6), ignoreRange], true],
  ['a sign-in page in place of the rest', [cutAt(5e6), signIn], true],
  ['no Content-Length', [withoutLength], false],
  ['compressed transfer', [compressed], false],
];

/** What must be told and not kept: its name, its faults for a folder, and the message. */
export const REFUSED = [
  ['HTML with status 200', () => [signIn], /it is a web page/],
  [
    'a flipped bit',
    () => [(response, path) => response.end(readFileSync(path).map((byte, at) => byte ^ (at === 9.3e6)))],
    /is damaged: its SHA-256/,
  ],
  [
    'a file that changes between attempts',
    (folder) => [upTo(5e6, (response) => pad(folder, 'b') && setTimeout(() => response.destroy(), 500))],
    /changed on the hub/,
  ],
];

/** Where each request for the weights started. */
export const starts = (site) =>
  site.requests
    .filter(({ method, url }) => method === 'GET' && /\/resolve\/.+safetensors/.test(url))
    .map(({ from }) => from);
