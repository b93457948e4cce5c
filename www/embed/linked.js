// The widget with attributes that come from a link, for the frame and the labs' page.

import { element } from './dom.js';
import { ATTRIBUTES, defineElement, distrustAttributes } from './element.js';
import { readLink } from './snippets.js';

/**
 * Adds it to the document's main part, and returns its attributes.
 * @param {Record<string, string>} defaults
 */
export function showLinked(defaults = {}) {
  distrustAttributes();
  defineElement();
  const attributes = {
    ...defaults,
    ...Object.fromEntries([...readLink(location)].filter(([name]) => ATTRIBUTES.includes(name))),
  };
  document.querySelector('main')?.append(element(/** @type {'div'} */ ('photo-finish'), attributes));
  return attributes;
}
