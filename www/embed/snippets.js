// A form's parameters as a link, and as the code that embeds it.

/** @typedef {import('../photofinish-page.js').Pairs} Pairs */

/** What the visitor wrote. A fragment is not sent to any server. */
const PRIVATE = [
  'prompt',
  'system',
  'turns',
  'set',
  'set-name',
  'prompt-column',
  'expected-column',
  'stop',
  'choices',
  'schema',
];

/**
 * @param {Pairs} parameters
 * @param {string} page Its address.
 */
export function link(parameters, page) {
  const part = (/** @type {boolean} */ isPrivate) =>
    `${new URLSearchParams(parameters.filter(([name]) => PRIVATE.includes(name) === isPrivate))}`;
  return Object.assign(new URL(page), { search: part(false), hash: part(true) }).href;
}

/**
 * A parameter in the fragment wins over one in the query.
 * @param {{ search: string, hash: string }} address
 */
export function readLink({ search, hash }) {
  const parameters = new URLSearchParams(search);
  if (hash.includes('=')) for (const [name, value] of new URLSearchParams(hash.slice(1))) parameters.set(name, value);
  return parameters;
}

/**
 * @param {Pairs} parameters
 * @param {string} page
 */
export function embedCode(parameters, page) {
  // Markdown ends a tag at a blank line, and site generators act on braces.
  const quoted = (/** @type {string} */ text) =>
    `"${text.replace(/[&<>"'`{}\r\n]/g, (sign) => `&#${sign.charCodeAt(0)};`)}"`;
  const attributes = parameters.map(([name, value]) => ` ${name}=${quoted(value)}`).join('');
  return `<script type="module" src=${quoted(new URL('embed.js', page).href)}></script>\n<photo-finish${attributes}></photo-finish>\n`;
}
