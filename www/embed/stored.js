// `storedModels` and `removeModel`.

import { warnOfUnknown } from './options.js';
import { apiModule } from './api-module.js';

/** @type {typeof import('../embed.js').storedModels} */
export async function storedModels() {
  return (await apiModule()).storedModels();
}

/** @type {typeof import('../embed.js').removeModel} */
export async function removeModel(model, options = {}) {
  if (typeof model !== 'string' || !model.trim())
    throw new TypeError('Name the model to remove, as in removeModel("distilgpt2"). storedModels() lists the names.');
  warnOfUnknown('removeModel', Object(options), ['hub']);
  return (await apiModule()).removeModel(new URLSearchParams({ model, hub: options?.hub ?? '' }));
}
