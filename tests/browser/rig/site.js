// A static host on loopback: the release build under a sub-path, and a hub beside it.

import { createHash } from 'node:crypto';
import { createReadStream, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, extname, join } from 'node:path';

import { DIST } from './paths.js';

/** @typedef {import('node:http').ServerResponse} Response */
/** @typedef {(response: Response, path: string) => void} Fault Answers in place of the file at `path`. */

const PAGE_PATH = '/under/a/path/';

export const ISOLATION = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

/** @type {Record<string, string>} */
const TYPES = {
  '.css': 'text/css',
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.json': 'application/json',
  '.mjs': 'text/javascript',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

/** @param {Response} response */
const rangeStart = (response) => Number(/^bytes=(\d+)-$/.exec(response.req.headers.range ?? '')?.[1] ?? 0);

/** @type {Fault} The file, or the range that was asked for. */
export function sendFile(response, path) {
  const { size } = statSync(path);
  const start = rangeStart(response);
  if (start >= size) return void response.writeHead(416).end();
  const range = start ? { 'content-range': `bytes ${start}-${size - 1}/${size}` } : {};
  createReadStream(path, { start }).pipe(
    response.writeHead(start ? 206 : 200, { 'content-length': size - start, ...range }),
  );
}

/**
 * Serves a script with `prelude` run before it.
 * @param {string} prelude
 * @returns {Fault}
 */
export function prepend(prelude) {
  return (response, path) => void response.end(`${prelude};\n${readFileSync(path, 'utf8')}`);
}

/** @param {string} path */
const sha256 = (path) => createHash('sha256').update(readFileSync(path)).digest('hex');

/** A file's Git LFS pointer. */
function pointer(/** @type {string} */ path) {
  return `version https://git-lfs.github.com/spec/v1\noid sha256:${sha256(path)}\nsize ${statSync(path).size}\n`;
}

/**
 * @typedef {object} SiteOptions
 * @property {boolean} [isolated] Whether it sends the headers that isolate a page.
 * @property {boolean} [hasServiceWorker] Whether the page can isolate itself. Otherwise `isolated` alone decides on threads.
 * @property {Record<string, string>} [mounts] More folders, by the first part of their path.
 * @property {boolean} [isCacheable] Whether a browser may cache what is in those.
 * @property {boolean} [hasTags] Whether files have an `ETag`, and a date that follows it.
 */

/**
 * @param {Record<string, string>} repositories The folder of each `owner/name`.
 * @param {SiteOptions} options
 */
export async function startSite(repositories, options = {}) {
  const { isolated = false, hasServiceWorker = false, mounts = {}, isCacheable = true, hasTags = false } = options;
  /** @type {{ method?: string, url: string, referer?: string, token?: string, condition?: string, from: number }[]} */
  const requests = [];
  /** @type {Map<string, Fault>} By file name. */
  const faults = new Map();
  /** @type {Map<string, Fault>} The same for HEAD. */
  const headFaults = new Map();
  /** @type {Map<string, { html: string, headers?: Record<string, string> }>} By path. */
  const pages = new Map();

  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url ?? '', 'http://localhost');
    requests.push({
      method: request.method,
      url: request.url ?? '',
      referer: request.headers.referer,
      token: request.headers.authorization,
      condition: request.headers['if-none-match'],
      from: rangeStart(response),
    });
    if (isolated) for (const [name, value] of Object.entries(ISOLATION)) response.setHeader(name, value);
    const made = pages.get(pathname);
    if (made)
      return void response
        .writeHead(200, { 'content-type': 'text/html; charset=utf-8', ...made.headers })
        .end(made.html);
    const [, repository, route, name] = /^\/hub\/([^/]+\/[^/]+)\/(resolve|raw)\/[^/]+\/([^/]+)$/.exec(pathname) ?? [];
    const file = name ?? (pathname.slice(PAGE_PATH.length) || 'index.html');
    const folder = repository ? repositories[repository] : pathname.startsWith(PAGE_PATH) && DIST;
    const [, mount, ...inner] = pathname.replace(/\/$/, '/index.html').split('/');
    const path = Object.hasOwn(mounts, mount) ? join(mounts[mount], ...inner) : folder && join(folder, file);
    const size = path && statSync(path, { throwIfNoEntry: false })?.size;
    response.setHeader('access-control-allow-origin', '*');
    if (Object.hasOwn(mounts, mount)) response.setHeader('cache-control', isCacheable ? 'max-age=86400' : 'no-store');
    if (!path || !size || (file === 'offline.js' && !hasServiceWorker)) return void response.writeHead(404).end();
    response.setHeader('content-type', TYPES[extname(path)] ?? 'application/octet-stream');
    const headFault = request.method === 'HEAD' && headFaults.get(basename(path));
    if (headFault) return headFault(response, path);
    if (hasTags) {
      response.setHeader('etag', `"${sha256(path)}"`);
      response.setHeader('last-modified', new Date(parseInt(sha256(path).slice(0, 7), 16) * 1000).toUTCString());
      if (request.headers['if-none-match'] === response.getHeader('etag')) return void response.writeHead(304).end();
    }
    if (request.method === 'HEAD') return void response.writeHead(200, { 'content-length': size }).end();
    if (route === 'raw') return void response.end(pointer(path));
    (faults.get(basename(path)) ?? sendFile)(response, path);
  });
  await new Promise((listening) => server.listen(0, '127.0.0.1', () => listening(null)));
  const origin = `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`;

  return {
    origin,
    hub: `${origin}/hub`,
    page: origin + PAGE_PATH,
    requests,
    faults,
    headFaults,
    pages,
    /** @param {string} name */
    downloads: (name) =>
      requests.filter(({ method, url }) => method === 'GET' && url.endsWith(`/${name}`) && !url.includes('/raw/'))
        .length,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
