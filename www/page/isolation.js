// Gives the page threads on a host that sets no headers. Its service worker adds them, from the next load on.
//
// The one reload comes before the page has a form, so nothing can have been typed.

import { HOSTED } from '../embed/hosted.js';

const SCRIPT = new URL('offline.js', location.href).href;
/** Isolation moves the tab to another process. Chromium then drops `history.state`, and its `sessionStorage` can lag. */
const RELOADED = 'photofinish/reloaded';
/** After this long the page starts with one thread, and the next visit has more. */
const PATIENCE_MS = 3000;

/** Resolves to our service worker once it is active. */
async function activeWorker() {
  const earlier = await navigator.serviceWorker.getRegistration();
  const isOthers =
    earlier?.scope === new URL('.', SCRIPT).href && earlier.active && earlier.active.scriptURL !== SCRIPT;
  if (isOthers) throw new Error('the site has a service worker of its own here');
  const registration = await navigator.serviceWorker.register(SCRIPT);
  while (!registration.active) {
    const coming = registration.installing ?? registration.waiting;
    if (!coming) throw new Error('it could not be installed');
    await new Promise((resolve) => coming.addEventListener('statechange', resolve, { once: true }));
  }
  return registration.active;
}

/** Where the headers are in vain, as in a frame or in some browsers, the page must not reload again and again. */
function mayReload() {
  const hasReloaded = localStorage.getItem(RELOADED);
  localStorage.removeItem(RELOADED);
  return (
    !crossOriginIsolated && self === top && !hasReloaded && navigator.serviceWorker.controller?.scriptURL !== SCRIPT
  );
}

/** @param {unknown} error */
function warn(error) {
  console.warn(`The page has no service worker, so it may have one thread, and will not work offline: ${error}`);
}

/** It never resolves if the page reloads. */
export async function isolate() {
  try {
    const reloads = navigator.serviceWorker && mayReload();
    if (!reloads && !HOSTED.length) return;
    const worker = activeWorker().catch(warn);
    worker.then((active) => active?.postMessage('keep'));
    if (!reloads || !(await Promise.race([worker, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]))) return;
    localStorage.setItem(RELOADED, 'once');
    location.reload();
    await new Promise(() => {});
  } catch (error) {
    warn(error);
  }
}
