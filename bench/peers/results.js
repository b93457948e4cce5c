// The measurements of one runtime in one case, and their table.

/**
 * @typedef {object} Row
 * @property {string} model
 * @property {string} precision
 * @property {string} place The threads in Chromium, WebGPU, or the native threads.
 * @property {number} threads
 * @property {string} runtime
 * @property {number[][]} rates Tokens per second, by prompt length and then by round.
 * @property {number[][]} waits Milliseconds to the first token, likewise.
 * @property {number[]} limits Tokens per second if the weights were only read.
 * @property {number[]} starts Milliseconds from a blank page to the first token, with the model in the browser's cache.
 * @property {number[]} peaks The most megabytes that the tab's process held, above a blank tab's.
 * @property {number[]} wasmBytes Of Photofinish's lane, on the first visit and on later ones.
 * @property {string[]} texts What it wrote after each prompt.
 * @property {number} [weightBytes]
 * @property {number} [kilobytes] The gzipped code that it fetched.
 * @property {string} [failure]
 */

export const PROMPT_TOKENS = [16, 512];

/**
 * @param {Pick<Row, 'model' | 'precision' | 'place' | 'threads' | 'runtime'>} key
 * @returns {Row}
 */
export function emptyRow(key) {
  return { ...key, rates: [[], []], waits: [[], []], limits: [], starts: [], peaks: [], wasmBytes: [], texts: [] };
}

/** @param {number[]} values Without any, it is NaN. */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/**
 * The median, with the range of more than one value.
 * @param {number[]} values
 */
export function spread(values, digits = median(values) < 30 ? 1 : 0) {
  const [middle, low, high] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
    value.toFixed(digits),
  );
  return ['', middle][values.length] ?? `${middle} (${low}–${high})`;
}

/**
 * @param {string[]} headings
 * @param {number} labels How many of the columns hold words.
 * @param {string[][]} lines
 */
export function markdown(headings, labels, lines) {
  const rule = headings.map((_, column) => (column < labels ? '---' : '--:'));
  return [headings, rule, ...lines].map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}

/** @param {Row[]} rows */
export function table(rows) {
  const headings = [
    'Case',
    'Runtime',
    'Tokens/s after 16',
    'After 512',
    'Read limit',
    'First token after 16, ms',
    'After 512',
  ];
  const name = (/** @type {Row | undefined} */ row) => row && `${row.model} ${row.precision}, ${row.place}`;
  const line = (/** @type {Row} */ row, /** @type {number} */ index) => [
    name(row) === name(rows[index - 1]) ? '' : `${name(row)}`,
    row.failure ? `${row.runtime} (failed)` : row.runtime,
    ...[...row.rates, row.limits, ...row.waits, row.starts].map((values) => (row.failure ? '' : spread(values))),
    row.peaks.length && !row.failure ? median(row.peaks).toFixed(0) : '',
    row.kilobytes?.toFixed(0) ?? '',
  ];
  return markdown([...headings, 'Warm start, ms', 'Peak MB', 'Gzipped kB'], 2, rows.map(line));
}
