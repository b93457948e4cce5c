// How the labs add up and write their numbers. The forms are those of src/figures.rs.

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} measure
 */
export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/** @type {typeof sum} */
export const mean = (items, measure) => sum(items, measure) / items.length;

/** About three significant digits. */
export function amount(/** @type {number} */ value) {
  if (!Number.isFinite(value)) return '–';
  return value.toLocaleString(
    'en',
    value >= 100
      ? { maximumSignificantDigits: 3 }
      : { minimumFractionDigits: value < 10 ? 2 : 1, maximumFractionDigits: value < 10 ? 2 : 1 },
  );
}

export function duration(/** @type {number} */ ms) {
  if (!(ms < 3e10)) return 'over a year';
  if (ms < 999.5) return `${ms.toFixed(ms < 9.95 ? 1 : 0)} ms`;
  return ms < 120_000
    ? `${amount(ms / 1000)} s`
    : ms < 7_200_000
      ? `${amount(ms / 60_000)} min`
      : `${amount(ms / 3_600_000)} h`;
}

export const percent = (/** @type {number} */ share) => (Number.isFinite(share) ? `${(share * 100).toFixed(0)}%` : '–');

export const count = (/** @type {number} */ number, /** @type {string} */ noun) =>
  `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;

/** Bytes, or with `/s` after it a bandwidth, in decimal units. */
export function bytes(/** @type {number} */ size) {
  const power = Math.min(5, Math.max(1, Math.floor(Math.log10(size) / 3)));
  return `${Number((size / 1000 ** power).toPrecision(3))} ${' kMGTP'[power]}B`;
}

/** A ratio of speeds. A loss is called one. */
export function pace(/** @type {number} */ ratio) {
  return ratio >= 1.05
    ? `${ratio.toFixed(1)}× as fast as`
    : ratio > 0.95
      ? 'about as fast as'
      : `${percent(1 - ratio)} slower than`;
}

/**
 * Tokens per second over several answers, without the first token of each.
 * @param {{ ids: number[], firstMs: number, lastMs: number }[]} answers
 */
export function decodeRate(answers) {
  return (1000 * sum(answers, ({ ids }) => ids.length - 1)) / sum(answers, ({ firstMs, lastMs }) => lastMs - firstMs);
}
