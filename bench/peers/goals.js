// Holds the measurements against the project's goals.

import { PROMPT_TOKENS, markdown, median } from './results.js';

/** @typedef {import('./results.js').Row} Row */

/**
 * Each goal is a ratio of medians, with a column for each case. A miss is in bold.
 * @param {Row[]} all
 * @param {import('./stock.js').Model[]} models
 * @param {number} tokens
 */
export function goals(all, models, tokens) {
  const rows = all.filter((row) => !row.failure);
  const isOurs = (/** @type {Row} */ row) => row.runtime === 'Photofinish';
  const cases = rows.filter((row) => isOurs(row) && row.precision === 'int8' && !row.place.includes('native'));
  const rate = (/** @type {Row | undefined} */ row, length = 0) => median(row?.rates[length] ?? []);
  const lines = cases.map((ours) => {
    const beside = (/** @type {string} */ precision, place = ours.place) =>
      rows.filter((row) => row.model === ours.model && row.precision === precision && row.place === place);
    const [peers, full, native] = [
      beside('int8').filter((row) => !isOurs(row)),
      beside('f32').find(isOurs),
      beside('int8', `${ours.place} native`),
    ];
    const share = (/** @type {Row | undefined} */ row) => rate(row) / median(row?.limits ?? []);
    const least = (/** @type {(row: Row) => number} */ ratio) => Math.min(...peers.map(ratio));
    const startRatio = (/** @type {string} */ precision) => {
      const starts = (/** @type {boolean} */ isOwn) =>
        beside(precision)
          .filter((row) => isOurs(row) === isOwn)
          .map((row) => median(row.starts));
      return Math.min(...starts(false)) / starts(true)[0];
    };
    const cacheBytes =
      (models.find(({ id }) => id === ours.model)?.cacheBytesPerToken ?? NaN) * (PROMPT_TOKENS[1] + tokens);
    /** @type {[string, number, number, boolean?][]} The name, the ratio, its goal, and whether that is a ceiling. */
    const ratios = [
      [
        'int8 decode ÷ the faster peer, at the worse length',
        least((peer) => Math.min(rate(ours) / rate(peer), rate(ours, 1) / rate(peer, 1))),
        1.5,
      ],
      ['int8 decode ÷ our f32', rate(ours) / rate(full), 3.2],
      ['int8 decode ÷ its read limit', share(ours), 0.8],
      ['f32 decode ÷ its read limit', share(full), 0.8],
      [
        'int8 prefill of 512, speed ÷ the faster peer',
        least((peer) => median(peer.waits[1]) / median(ours.waits[1])),
        1.2,
      ],
      ['int8 warm start, speed ÷ the faster peer', startRatio('int8'), 1],
      ['Warm start at the worst precision, likewise', Math.min(...['int8', 'int4', 'f32'].map(startRatio)), 1],
      [
        'int8 peak wasm memory less the KV cache ÷ weights',
        (Math.max(...ours.wasmBytes) - cacheBytes) / (ours.weightBytes ?? NaN),
        1.5,
        true,
      ],
      ['Native int8 decode ÷ llama.cpp', rate(native.find(isOurs)) / rate(native.find((row) => !isOurs(row))), 1],
    ];
    return ratios.map(([name, ratio, goal, isCeiling]) => {
      const stress = (isCeiling ? ratio < goal : ratio >= goal) ? '' : '**';
      return [
        name,
        `${isCeiling ? '<' : '≥'} ${goal}`,
        Number.isFinite(ratio) ? stress + ratio.toFixed(2) + stress : '',
      ];
    });
  });
  const headings = ['Ratio', 'Goal', ...cases.map((row) => `${row.model}, ${row.place}`)];
  const body = lines[0]?.map(([name, goal], index) => [name, goal, ...lines.map((line) => line[index][2])]);
  return body ? markdown(headings, 1, body) : '';
}
