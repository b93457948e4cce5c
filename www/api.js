// The public entry for an app without <photo-finish>. A bundler then ships no page and no labs.

export { load } from './embed/api.js';
export { compare } from './embed/compare.js';
export { removeModel, storedModels } from './embed/stored.js';
