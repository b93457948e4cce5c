// The GPU benchmark's tables. A software adapter's times never get into them.

import { markdown, median, spread } from '../peers/results.js';

/**
 * @typedef {object} Row
 * @property {string} shape
 * @property {string} runtime
 * @property {string} precision
 * @property {number[][]} rates Tokens per second, by prompt and then by round.
 * @property {number[][]} waits Milliseconds to the first token, likewise.
 * @property {import('../peers/page/contender.d.ts').Written[]} answers To each prompt.
 * @property {number} [limit] Tokens per second if the weights were only read.
 * @property {import('../peers/page/contender.d.ts').Tuned} [tuned]
 * @property {string} [check] What holding its tokens against the CPU's showed.
 * @property {string} [failure]
 */

export const OURS = 'Photofinish';
export const BASELINE = 'plain burn, native';

/** @param {Row[]} rows */
function goals(rows) {
  /** @type {(shape: string, is: (row: Row) => boolean) => number} The fastest that has passed its check. */
  const rate = (shape, is) =>
    Math.max(
      ...rows.filter((row) => row.shape === shape && !row.failure && is(row)).map((row) => median(row.rates[0])),
    );
  /** @type {(shape: string, precision?: string) => number} */
  const ours = (shape, precision = 'int8') =>
    rate(shape, (row) => row.runtime === OURS && row.precision === precision && Boolean(row.check));
  /** @type {(name: string, goal: number, ...terms: number[]) => string[]} */
  const line = (name, goal, value, base = 1) => {
    const shown = (value / base).toFixed(goal < 100 ? 2 : 0);
    return [name, `${goal}`, value > 0 && base > 0 ? (value / base >= goal ? shown : `**${shown}**`) : 'not measured'];
  };
  const isPeer = (/** @type {Row} */ row) => ![OURS, BASELINE].includes(row.runtime) && Boolean(row.check);
  return markdown(['Goal, after the first prompt', 'At least', 'Measured'], 1, [
    line('distilgpt2 int8, tokens/s', 1000, ours('distilgpt2')),
    ...[...new Set(rows.map(({ shape }) => shape))].map((shape) =>
      line(`${shape} int8 ÷ the fastest peer`, 1.5, ours(shape), rate(shape, isPeer)),
    ),
    line(
      'distilgpt2 int8 ÷ plain burn',
      3,
      ours('distilgpt2'),
      rate('distilgpt2', (row) => row.runtime === BASELINE),
    ),
    line('llama-1b int8 ÷ f32, for a consumer GPU', 2, ours('llama-1b'), ours('llama-1b', 'f32')),
  ]);
}

/**
 * A row for each variant, and a column for each lane.
 * @param {Row[]} rows
 * @param {boolean} isSoftware
 */
function variants(rows, isSoftware) {
  const lanes = rows.flatMap(({ shape, precision, tuned }) =>
    tuned ? [{ name: `${shape} ${precision}`, ...tuned }] : [],
  );
  const names = new Map(
    lanes.flatMap(({ times }) => times.map(({ task, variant }) => [`${task} ${variant}`, [task, variant]])),
  );
  const line = (/** @type {string[]} */ [task, variant]) => [
    task,
    variant,
    ...lanes.map(({ times }) => {
      const time = times.find((one) => one.task === task && one.variant === variant);
      const shown = time?.microseconds.toFixed(1) ?? '';
      return isSoftware ? (time ? 'ran' : '') : time?.isChosen ? `**${shown}**` : shown;
    }),
  ];
  const ending = [
    'All',
    'seconds of timing',
    ...lanes.map(({ seconds, isAdopted }) =>
      isAdopted ? (isSoftware ? 'adopted' : seconds.toFixed(2)) : 'failed the self-check',
    ),
  ];
  return markdown(['Task', 'Variant, µs for a layer', ...lanes.map(({ name }) => name)], 2, [
    ...[...names.values()].map(line),
    ending,
  ]);
}

/**
 * @param {Row[]} rows
 * @param {number[]} prompts Their lengths.
 * @param {boolean} isSoftware
 */
export function report(rows, prompts, isSoftware) {
  const headings = [
    ...prompts.map((tokens) => `Tokens/s after ${tokens}`),
    ...prompts.map((tokens) => `First token after ${tokens}, ms`),
    'Read limit',
  ];
  const line = (/** @type {Row} */ row) => {
    const figures = [...row.rates, ...row.waits, row.limit ? [row.limit] : []].map((values) =>
      row.failure ? '' : spread(values),
    );
    return [
      row.shape,
      row.runtime,
      row.precision,
      row.failure ? 'failed' : (row.check ?? 'not checked'),
      ...(isSoftware ? [] : figures),
    ];
  };
  return [
    variants(rows, isSoftware),
    markdown(['Shape', 'Runtime', 'Weights', 'Against our CPU', ...(isSoftware ? [] : headings)], 4, rows.map(line)),
    isSoftware ? 'This is a software adapter, so no time is shown, and GPU speed is unmeasured.\n' : goals(rows),
    ...rows
      .filter(({ failure }) => failure)
      .map((row) => `${row.runtime} failed on ${row.shape} in ${row.precision}: ${row.failure}`),
  ].join('\n');
}
