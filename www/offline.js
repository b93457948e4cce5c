// The page's service worker. It gives the page the headers that threads need, whatever the host sends. On a site it also
// keeps one release's code, and the models have caches of their own.
//
// A release's files are in a folder that is named after their content, so no page can get another release's worker.
// scripts/site fills in the folder and the files.

const RELEASE = { folder: '', files: [''] };

const scope = /** @type {any} */ (self);
const HOME = new URL('.', location.href).href;
const FAMILY = `photofinish/site/${HOME} `;
const CACHE = FAMILY + RELEASE.folder;
const KEPT = RELEASE.folder ? RELEASE.files : [];
/** A page that has a widget is its author's, and stays as it is. */
const OWN_PAGES = /^(labs(\.html)?)?$/;
/** WebKit wants the headers on all that a worker imports. */
const WORKER_SCRIPTS = /^(release\/\w+\/)?((\w+-)?worker|worker\/[\w-]+|chat-template|json-schema)\.js$/;

/** Fetches what the cache lacks of the release. */
async function keep() {
  if (!KEPT.length) return;
  // The GPU's worker is most of the code.
  const hasGpu = await scope.navigator.gpu?.requestAdapter().catch(() => null);
  // Few visitors make a model, so that worker comes only when it is asked for.
  const isLeft = hasGpu ? /search-worker/ : /(search|gpu)-worker/;
  const cache = await caches.open(CACHE);
  const present = (await cache.keys()).map(({ url }) => url);
  await cache.addAll(KEPT.filter((file) => !isLeft.test(file) && !present.includes(HOME + file)).map(toRequest));
}

/**
 * A first visit waits for this, so it keeps the code later. A new release must have it before the last one's goes.
 *
 * It then waits until the site's tabs have closed. They still need the last release's code, and Chromium never answers a
 * request for a worker's script that is under way when one service worker takes over from another.
 */
async function install() {
  if (scope.registration.active) await keep();
}

/** @param {string} file */
function toRequest(file) {
  return new Request(HOME + file, { cache: file.startsWith(RELEASE.folder) ? 'default' : 'no-cache' });
}

async function activate() {
  const earlier = (await caches.keys()).filter((name) => name.startsWith(FAMILY) && name !== CACHE);
  await Promise.all(earlier.map((name) => caches.delete(name)));
  await scope.clients.claim();
}

/**
 * @param {Request} request
 * @param {string} file
 */
async function answer(request, file) {
  if (!KEPT.includes(file)) return fetch(request);
  const kept = () => caches.match(HOME + file, { cacheName: CACHE });
  if (file.startsWith(RELEASE.folder)) return (await kept()) ?? fetch(request);
  // The few files that name the release are always asked for, so that a new one is found at once.
  return fetch(request, { cache: 'no-cache' }).catch(async () => (await kept()) ?? Response.error());
}

/** @param {Response} response */
function isolated(response) {
  if (!response.ok) return response;
  const headers = new Headers(response.headers);
  headers.set('Cross-Origin-Opener-Policy', 'same-origin');
  headers.set('Cross-Origin-Embedder-Policy', 'require-corp');
  return new Response(response.body, { status: response.status, headers });
}

scope.addEventListener('install', (/** @type {any} */ event) => event.waitUntil(install()));
scope.addEventListener('activate', (/** @type {any} */ event) => event.waitUntil(activate()));
scope.addEventListener('message', (/** @type {any} */ event) => event.data === 'keep' && event.waitUntil(keep()));
scope.addEventListener('fetch', (/** @type {any} */ event) => {
  const address = event.request.url.split(/[?#]/)[0].replace(/\/index\.html$/, '/');
  if (!address.startsWith(HOME)) return;
  const file = address.slice(HOME.length);
  if (OWN_PAGES.test(file) || WORKER_SCRIPTS.test(file)) event.respondWith(answer(event.request, file).then(isolated));
  else if (KEPT.includes(file)) event.respondWith(answer(event.request, file));
});
