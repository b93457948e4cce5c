// The widget in an iframe, for hosts that allow no scripts. Its attributes come from the frame's address.

import { element } from './dom.js';
import { ATTRIBUTES, defineElement, distrustAttributes } from './element.js';
import { readLink } from './snippets.js';

distrustAttributes();
defineElement();
const warning = element('p', { class: 'warning' });
const widget = element(/** @type {'div'} */ ('photo-finish'));

/** A page of another origin cannot be read. The browser then passes on its `color-scheme`, and `scheme` overrides that. */
function followScheme() {
  const given = readLink(location).get('scheme')?.trim().toLowerCase() ?? '';
  const around = frameElement && parent.getComputedStyle(frameElement);
  const isGiven = ['dark', 'light'].includes(given);
  document.documentElement.style.colorScheme = isGiven ? given : (around?.colorScheme ?? '');
  widget.style.color = isGiven ? '' : (around?.color ?? '');
  return isGiven;
}

function followAddress() {
  const parameters = readLink(location);
  for (const name of ATTRIBUTES) {
    if (parameters.has(name)) widget.setAttribute(name, parameters.get(name) ?? '');
    else widget.removeAttribute(name);
  }
  const known = followScheme() ? [...ATTRIBUTES, 'scheme'] : ATTRIBUTES;
  const unknown = [...parameters].filter(([name]) => !known.includes(name) && !/^utm_|clid$/.test(name));
  warning.textContent = unknown.map(([name, value]) => `“${name}=${value}” has no effect here.`).join(' ');
  warning.hidden = !unknown.length;
}

followAddress();
addEventListener('hashchange', followAddress);
// Docs sites switch their theme by an attribute of the root or the body, or with the system's.
const host = frameElement?.ownerDocument;
for (const part of host ? [host.documentElement, host.body] : [])
  new MutationObserver(followScheme).observe(part, { attributes: true });
if (host) parent.matchMedia('(prefers-color-scheme: dark)').addEventListener('change', followScheme);
document.querySelector('main')?.append(warning, widget);
