// The few terms that a newcomer needs, and where a text has them. The page's module uses it too.

/** @type {[pattern: string, meaning: string][]} */
const TERMS = [
  ['int8', 'int8: each number of the model is rounded to 8 bits, so there is about a quarter as much to read.'],
  ['int4', 'int4: each number of the model is rounded to 4 bits, so there is about an eighth as much to read.'],
  ['mxfp4', 'mxfp4: each number of the model is rounded to 4 bits, in a format that some GPUs have built in.'],
  ['f32', 'f32: the model at full precision, with 32 bits for each number.'],
  ['[Tt]okens?', 'Token: a word or a piece of one. A model writes one at a time.'],
  ['[Ll]anes?', 'Lane: one way to run a model. The lanes race each other on the same prompt.'],
  [
    'KL',
    'KL: how far two lanes’ odds for the next token are apart. 0 is identical, under 0.005 negligible, and from 0.2 severe.',
  ],
  ['[Pp]erplexity', 'Perplexity: how surprised a model is by a text. Lower is better.'],
  ['weights', 'Weights: the numbers that a model is made of. It reads them for every token.'],
  ['95%(?=:)', '95%: the range that the true figure very likely lies in, judged from repeated runs.'],
  ['screened', 'Screened: the lane scores all tokens roughly, and only the likeliest ones exactly.'],
];

const ANY = new RegExp(`\\b(?:${TERMS.map(([pattern]) => `(${pattern})`).join('|')})(?![\\w/])`, 'g');

/**
 * Cuts a text into pieces, with a meaning for each term that has not been met yet.
 * @param {string} text
 * @param {Set<string>} met It gains those terms.
 * @returns {[text: string, meaning: string | null][]}
 */
export function splitTerms(text, met) {
  /** @type {[string, string | null][]} */
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(ANY)) {
    const [, meaning] = TERMS[match.slice(1).findIndex(Boolean)];
    if (met.has(meaning)) continue;
    met.add(meaning);
    pieces.push([text.slice(end, match.index), null], [match[0], meaning]);
    end = match.index + match[0].length;
  }
  return [...pieces, [text.slice(end), null]];
}
