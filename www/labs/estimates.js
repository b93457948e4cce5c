// The arithmetic of the two labs that estimate.

/** The share of a chip's memory that weights can have. The rest is for keys, values and activations. */
export const WEIGHT_SHARE = 0.9;

/** How many parameters a memory holds. */
export const capacity = (/** @type {number} */ memoryBytes, /** @type {number} */ bits) =>
  (memoryBytes * WEIGHT_SHARE * 8) / bits;

/**
 * A token reads the active parameters, and all of them must be held. Chips take the layers in turn, so more of them
 * hold more, but make one user no faster.
 * @param {{ bandwidth: number, memory: number }} chip In bytes per second, and bytes.
 * @param {{ total: number, active: number, bits: number }} model
 */
export function onChips(chip, { total, active, bits }) {
  return { chips: Math.ceil(total / capacity(chip.memory, bits)), rate: chip.bandwidth / ((active * bits) / 8) };
}

/** @typedef {{ ttftMs: number, rate: number, success: number }} Worker `success` is the chance that a step is right. */
/** @typedef {{ steps: number, tokens: number, toolMs: number, checkMs: number }} Chain */

/**
 * @param {Worker} lane
 * @param {Chain} chain
 */
export const stepMs = ({ ttftMs, rate }, { tokens, toolMs }) => ttftMs + ((tokens - 1) * 1000) / rate + toolMs;

/**
 * The expected time to a correct result, if a check never errs, and what fails it is tried again.
 * @param {Worker} lane
 * @param {Chain} chain
 * @param {number} span The steps between two checks.
 */
export function expectedMs(lane, chain, span) {
  return ((chain.steps / span) * (span * stepMs(lane, chain) + chain.checkMs)) / lane.success ** span;
}

/**
 * The success per step at which the fast lane takes as long as the slow one.
 * @param {Worker} fast
 * @param {Worker} slow
 * @param {Chain} chain
 * @param {number} span
 */
export function breakEven(fast, slow, chain, span) {
  return (expectedMs({ ...fast, success: 1 }, chain, span) / expectedMs(slow, chain, span)) ** (1 / span);
}

/**
 * @param {Pick<Worker, 'ttftMs' | 'rate'>} lane
 * @param {number} budgetMs
 */
export const tokensWithin = ({ ttftMs, rate }, budgetMs) =>
  ttftMs > budgetMs ? 0 : 1 + Math.floor(((budgetMs - ttftMs) * rate) / 1000);
