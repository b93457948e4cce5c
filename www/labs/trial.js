// Several ways to answer, run on a test set. A prompt counts once all of them have answered it.

import { element } from '../embed/dom.js';
import { asking, write } from './asking.js';
import { table } from './drawing.js';
import { duration, mean, percent } from './figures.js';

/** @import { Answer, CompletionRequest, Setup, Steps } from './lab.d.ts' */
/** @typedef {Answer & { isRight: boolean }} Graded */
/** @typedef {{ name: string, strategy: (expected: string) => CompletionRequest['strategy'], isShown?: boolean }} Entrant */
/** @typedef {{ prompt: string, expected: string, rounds: { samples: string[], notes?: string }[], text: string }} Scene */
/** @typedef {{ names: string[], rows: Graded[][], scene?: Scene, interval?: Setup['grading']['interval'] }} Trial */

/** A routing lane hands over everything at this threshold, without writing, so its strong lane answers alone. */
export const PARTNER_ALONE = { route: { threshold: 1, perToken: false } };

/** @returns {Trial} */
export const emptyTrial = () => ({ names: [], rows: [] });

/** As in the page's test set. */
export const trialSettings = (/** @type {boolean} */ isChat) => ({
  temperature: '0',
  'max-tokens': isChat ? '32' : '8',
});

/** @param {Scene} scene */
function watching(scene) {
  return (/** @type {any} */ news) => {
    if (Array.isArray(news)) return void (scene.text += news.map(({ text }) => text).join(''));
    if (!news.sampled && news.wrote === undefined) return;
    if (!scene.rounds.length || scene.rounds[scene.rounds.length - 1].notes !== undefined)
      scene.rounds.push({ samples: [] });
    Object.assign(
      scene.rounds[scene.rounds.length - 1],
      news.sampled ? { samples: news.sampled } : { notes: news.wrote },
    );
  };
}

/**
 * @param {Trial} trial
 * @param {Setup} setup
 * @param {Entrant[]} entrants
 * @returns {Steps}
 */
export function* runTrial(trial, { lanes: [lane], parameters, grading, advance }, entrants) {
  const tasks = grading.readTestSet(parameters.get('set') ?? '');
  [trial.names, trial.interval] = [entrants.map(({ name }) => name), grading.interval];
  for (const [index, [prompt, expected]] of tasks.entries()) {
    advance(index, tasks.length);
    const row = [];
    for (const { strategy, isShown } of entrants) {
      const hear = isShown ? watching((trial.scene = { prompt, expected, rounds: [], text: '' })) : undefined;
      const answer = yield* write({ ...asking(lane.request, prompt), strategy: strategy(expected) }, hear);
      row.push({ ...answer, isRight: grading.isRight(answer.text, expected) });
    }
    trial.rows.push(row);
  }
}

/** @typedef {ReturnType<typeof score>} Score */
/** @param {Pick<Graded, 'isRight' | 'lastMs'>[]} answers */
export function score(answers) {
  const right = answers.filter(({ isRight }) => isRight).length;
  return { right, all: answers.length, accuracy: right / answers.length, ms: mean(answers, ({ lastMs }) => lastMs) };
}

/** One entrant's answers. */
export const column = (/** @type {Graded[][]} */ rows, /** @type {number} */ entrant) =>
  rows.map((row) => row[entrant]);

/** Where a score stands in a plot of accuracy against time. */
export const point = (/** @type {Score} */ { ms, accuracy }) => ({ x: ms, y: 100 * accuracy });
export const AXES = { x: 'Milliseconds for an answer', y: 'Right answers, %' };

/**
 * @param {Trial} trial
 * @param {string} caption
 * @param {[string, Score, ...string[]][]} rows A name, its score, and a cell for each of `more`.
 * @param {string[]} more
 */
export function scoreboard({ interval }, caption, rows, more = []) {
  const cells = rows.map(([name, { right, all, ms }, ...rest]) => {
    const [low, high] = interval?.(right, all) ?? [];
    return [name, `${right} of ${all}`, `${percent(low)} to ${percent(high)}`, duration(ms), ...rest];
  });
  return table(caption, ['Way', 'Right', '95% interval', 'Time for an answer', ...more], cells);
}

/**
 * The prompt in hand, with what is being written for it.
 * @param {Scene | undefined} scene
 * @param {{ samples: string, notes?: string }} words What the parts are called.
 */
export function drawScene(scene, words) {
  const line = (/** @type {string} */ name, /** @type {string[]} */ ...texts) => [
    element('dt', {}, name),
    element('dd', {}, ...texts.map((text) => element('bdi', {}, text.replaceAll('\n', '↵') || ' '))),
  ];
  const rounds = scene?.rounds.flatMap(({ samples, notes }) => [
    ...(samples.length ? line(words.samples, ...samples) : []),
    ...(notes === undefined ? [] : line(words.notes ?? '', notes)),
  ]);
  const lines = [
    ...line('Prompt', scene?.prompt ?? ''),
    ...line('Expected', scene?.expected ?? ''),
    ...(rounds ?? []),
    ...line('Answer', scene?.text ?? ''),
  ];
  return element(
    'div',
    { class: 'scene', role: 'group', 'aria-label': 'The prompt in hand', tabindex: '0' },
    element('dl', {}, ...lines),
  );
}

/** How a way's count of right answers stands beside another's. */
export function gain(/** @type {Score} */ ours, /** @type {Score} */ theirs) {
  const more = ours.right - theirs.right;
  return more === 0 ? 'no more right than' : `${Math.abs(more)} ${more > 0 ? 'more' : 'fewer'} right than`;
}
