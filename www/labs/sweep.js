// The arithmetic of the routing lab.

import { score } from './trial.js';

/** @import { Graded, Score } from './trial.js' */
/** @typedef {{ threshold: number, scoreOn: (rows: Graded[][]) => Score }} Policy */

/** The threshold is chosen on the odd-numbered prompts, and reported on the even-numbered ones. */
export function halves(/** @type {Graded[][]} */ rows) {
  return { tuning: rows.filter((_, index) => index % 2 === 0), heldOut: rows.filter((_, index) => index % 2 === 1) };
}

/**
 * Each row starts with the fast answer and the strong one. A request that is handed over pays for both.
 * @returns {Policy[]}
 */
export function perRequest() {
  return Array.from({ length: 20 }, (_, step) => step / 20).map((threshold) => {
    const routed = (/** @type {Graded[]} */ [fast, strong]) =>
      (fast.work?.confidence ?? 0) < threshold ? { ...strong, lastMs: fast.lastMs + strong.lastMs } : fast;
    return { threshold, scoreOn: (rows) => score(rows.map(routed)) };
  });
}

/**
 * The lowest threshold that matches the strong lane on these rows, or else the lowest of the most accurate.
 * @param {Policy[]} policies From the lowest threshold up.
 * @param {Graded[][]} tuning
 */
export function choose(policies, tuning) {
  const rights = policies.map((policy) => policy.scoreOn(tuning).right);
  const enough = Math.min(Math.max(...rights), tuning.filter(([, strong]) => strong.isRight).length);
  return policies[rights.findIndex((right) => right >= enough)];
}

/**
 * The right answers to expect from a coin that sends each request to one lane, and takes this long.
 * @param {Score} fast
 * @param {Score} strong
 * @param {number} ms
 */
export function byChance(fast, strong, ms) {
  const share = Math.min(1, Math.max(0, (ms - fast.ms) / (strong.ms - fast.ms) || 0));
  return fast.right + share * (strong.right - fast.right);
}
