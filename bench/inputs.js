// What several benchmarks give a model. No default was tuned on any of it.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT } from '../scripts/builds.js';

/**
 * So many words of the project's licence.
 * @param {number} words
 */
export function prose(words) {
  return readFileSync(join(ROOT, 'LICENSE-APACHE'), 'utf8')
    .split(/\s+/)
    .slice(40, 40 + words)
    .join(' ');
}

const VERBS = 'open close renew cancel order return check change report find'.split(' ');
const NOUNS = 'card account loan parcel ticket table room flight invoice address phone key seat plan bill'.split(' ');
/** 150 of two words. */
export const CHOICES = VERBS.flatMap((verb) => NOUNS.map((noun) => ` ${verb} ${noun}`));

const parameters = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] };
/** @type {import('../www/embed.js').Tool[]} */
export const TOOLS = ['weather', 'time'].map((what) => ({
  type: 'function',
  function: { name: `get_${what}`, description: `Get the current ${what} in a city`, parameters },
}));
