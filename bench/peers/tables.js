// The speeds of each case, and the ratios that have goals.

import { markdown, median, ratioCell } from './results.js';

/**
 * @typedef {object} Result
 * @property {string} name
 * @property {import('./stock.js').Model} model
 * @property {string} format
 * @property {number} threads
 * @property {import('./results.js').Rounds} [decode] In tokens per second, as all speeds are.
 * @property {import('./results.js').Rounds} [prefill]
 * @property {import('./results.js').Rounds} [native] Of a prompt.
 * @property {string[]} [peers] The fastest at decoding, and at a prompt.
 */

/** @param {number[] | undefined} rates */
export const speed = (rates) => (rates ? median(rates).toFixed(median(rates) < 30 ? 1 : 0) : '');

/** @param {Result[]} results */
export function speeds(results) {
  const line = (/** @type {Result} */ { name, decode, prefill, peers }) => [
    name,
    [...new Set(peers)].join('; '),
    ...[decode, prefill].flatMap((rounds) => [
      speed(rounds?.ours),
      speed(rounds?.peer),
      ratioCell(rounds?.ours, rounds?.peer),
    ]),
  ];
  const headings = ['Case', 'Fastest peer', 'Decode, tokens/s', 'Peer', 'Ratio', 'Prefill, tokens/s', 'Peer', 'Ratio'];
  return markdown(headings, 2, results.filter(({ decode }) => decode).map(line));
}

/** @type {[string, 'decode' | 'prefill' | 'native', string, string, number?][]} A name, its rounds, its two sides and its goal. */
const GOALS = [
  ['int8 decode ÷ our f32', 'decode', 'ours', 'f32', 3.2],
  ['int8 decode ÷ its read limit', 'decode', 'ours', 'limit'],
  ['int4 decode ÷ our int8', 'decode', 'int4', 'ours', 1.5],
  ['MXFP4 decode ÷ our int8', 'decode', 'mxfp4', 'ours', 1.2],
  ['int8 prefill ÷ our f32', 'prefill', 'ours', 'f32', 2],
  ['int8 prefill ÷ its limit', 'prefill', 'ours', 'limit'],
  ['int4 prefill ÷ our int8', 'prefill', 'int4', 'ours'],
  ['Native int8 prefill ÷ llama.cpp', 'native', 'ours', 'peer', 1.3],
];

/** @param {Result[]} results */
export function goals(results) {
  const cases = results.filter(({ format }) => format === 'int8');
  const lines = GOALS.map(([name, part, ours, theirs, goal]) => [
    name,
    `${goal ?? ''}`,
    ...cases.map((result) => ratioCell(result[part]?.[ours], result[part]?.[theirs], goal)),
  ]);
  return markdown(['Ratio', 'Goal', ...cases.map(({ name }) => name.replace(' int8', ''))], 1, lines);
}
