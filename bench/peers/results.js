// Takes measurements in turns, and writes them with their spread.

/** @typedef {Record<string, number[]>} Rounds Each side's speeds, by round. */

/** Student's t of a 95% interval, from one degree of freedom up. The last stands for any more. */
const T = [
  12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.1, 2.09,
];
/** An interval that reaches no further than this factor from its ratio. */
const NARROW = 1.05;

/**
 * The geometric mean of the rounds' ratios, with its 95% interval.
 * @param {number[]} ours
 * @param {number[]} theirs
 */
export function ratio(ours, theirs) {
  const logs = ours.map((value, round) => Math.log(value / theirs[round]));
  const mean = logs.reduce((sum, log) => sum + log, 0) / logs.length;
  const variance = logs.reduce((sum, log) => sum + (log - mean) ** 2, 0) / (logs.length - 1);
  const margin = T[Math.min(logs.length - 2, T.length - 1)] * Math.sqrt(variance / logs.length);
  return { value: Math.exp(mean), low: Math.exp(mean - margin), high: Math.exp(mean + margin) };
}

/**
 * A ratio with its interval, in bold if it misses its goal.
 * @param {number[] | undefined} ours
 * @param {number[] | undefined} theirs
 */
export function ratioCell(ours, theirs, goal = 0) {
  if (!ours || !theirs) return '';
  const { value, low, high } = ratio(ours, theirs);
  const stress = value < goal ? '**' : '';
  return `${stress}${value.toFixed(2)}${stress} (${low.toFixed(2)}–${high.toFixed(2)})`;
}

/**
 * Runs the sides in turns, forwards and backwards, until each one's ratio to the first has a narrow interval or the time has gone.
 * @param {Record<string, (round: number) => Promise<number>>} sides
 * @param {number} seconds
 */
export async function takeTurns(sides, seconds) {
  const names = Object.keys(sides);
  const end = performance.now() + seconds * 1000;
  /** @type {Rounds} */
  const rounds = Object.fromEntries(names.map((name) => [name, []]));
  const isNarrow = () =>
    names.map((name) => ratio(rounds[names[0]], rounds[name])).every(({ value, high }) => high < NARROW * value);
  for (let round = 0; round < 3 || (performance.now() < end && !(round >= 5 && isNarrow())); round++)
    for (const name of round % 2 ? names.toReversed() : names) rounds[name].push(await sides[name](round));
  return rounds;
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
