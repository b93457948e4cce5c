// The public entry: it defines <photo-finish>, and exports the JavaScript API. embed.d.ts has the types.

import { defineElement } from './embed/element.js';

// A server that renders the host page has no elements.
if (globalThis.customElements && !customElements.get('photo-finish')) defineElement();

/** @type {typeof import('./embed.js').load} */
export async function load(options) {
  return (await import('./embed/api.js')).load(options);
}

/** @type {typeof import('./embed.js').compare} */
export async function compare(options) {
  return (await import('./embed/compare.js')).compare(options);
}

/** @type {typeof import('./embed.js').storedModels} */
export async function storedModels() {
  return (await import('./embed/stored.js')).storedModels();
}

/** @type {typeof import('./embed.js').removeModel} */
export async function removeModel(model, options) {
  return (await import('./embed/stored.js')).removeModel(model, options);
}
