// A site's service worker. It keeps one release's code, and the models have caches of their own.
//
// A release's files are in a folder that is named after their content, so no page can get another release's worker.
// scripts/site fills in the folder and the files.

const RELEASE = { folder: '', files: [''] };

const scope = /** @type {any} */ (self);
const HOME = new URL('.', location.href).href;
const FAMILY = `photofinish/site/${HOME} `;
const CACHE = FAMILY + RELEASE.folder;

async function install() {
  // The GPU's worker is most of the code.
  const hasGpu = await scope.navigator.gpu?.requestAdapter().catch(() => null);
  // Few visitors make a model, so those workers come only when they are asked for.
  const isLeft = hasGpu ? /(search|train)-worker/ : /(search|train|gpu)-worker/;
  await (await caches.open(CACHE)).addAll(RELEASE.files.filter((file) => !isLeft.test(file)).map(toRequest));
  await scope.skipWaiting();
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
  const kept = () => caches.match(HOME + file, { cacheName: CACHE });
  if (file.startsWith(RELEASE.folder)) return (await kept()) ?? fetch(request);
  // The few files that name the release are always asked for, so that a new one is found at once.
  return fetch(request, { cache: 'no-cache' }).catch(async () => (await kept()) ?? Response.error());
}

scope.addEventListener('install', (/** @type {any} */ event) => event.waitUntil(install()));
scope.addEventListener('activate', (/** @type {any} */ event) => event.waitUntil(activate()));
scope.addEventListener('fetch', (/** @type {any} */ event) => {
  const address = event.request.url.split(/[?#]/)[0].replace(/\/index\.html$/, '/');
  const file = address.slice(HOME.length);
  if (address.startsWith(HOME) && RELEASE.files.includes(file)) event.respondWith(answer(event.request, file));
});
