// The time to a correct result over a chain of steps, for a fast lane and a slow one.

import { element } from '../embed/dom.js';
import { bars, table } from './drawing.js';
import { breakEven, expectedMs, stepMs, tokensWithin } from './estimates.js';
import { duration } from './figures.js';
import { fromRace, lastChoice, plainLanes, timeLanes } from './timed-lanes.js';

/** @import { Input } from './lab.d.ts' */
/** @typedef {import('./timed-lanes.js').Timed & { agreement?: number }} State */

const SLOW_SUCCESS = 80;

const chance = (/** @type {number} */ share) => (share > 1 ? 'more than 100%' : `${(100 * share).toPrecision(3)}%`);

/**
 * @param {string} name
 * @param {string} label
 * @param {[number, number, number]} range The least, the value and the most.
 * @returns {Input}
 */
const input = (name, label, [least, value, most], origin = 'Assumed') => ({ name, label, value, least, most, origin });

/** @type {import('./lab.d.ts').Lab<State>} */
export default {
  question: 'Is fast worth it, once its mistakes are paid for?',
  action: 'Time the lanes',
  method:
    'All of this is an estimate from the inputs above. Steps fail independently, so their chances multiply: 80% for a step is about 11% over ten. A check never errs, and what fails it is tried again. ' +
    'Tool time is the same for both lanes, so it dilutes a speed-up. The voice budget includes the time to the first token. For real success rates, run your own test set on the page.',
  choices: lastChoice,
  settings: () => ({ 'max-tokens': '32' }),
  start(last) {
    const [fast] = plainLanes(last).sort((one, other) => Number(other.decodeTokensPerS) - Number(one.decodeTokensPerS));
    return { ...fromRace(last), agreement: Number(fast?.lens?.top1Agreement) || undefined };
  },
  run: timeLanes,

  inputs({ lanes, origin, agreement }) {
    const sorted = lanes.length > 1 ? lanes.toSorted((one, other) => other.rate - one.rate) : [];
    /** @type {(side: string, lane: (typeof lanes)[0] | undefined, rate: number, ttftMs: number) => Input[]} */
    const speed = (side, lane, rate, ttftMs) => [
      input(`${side}Rate`, `Tokens/s, ${side}`, [0.001, lane?.rate ?? rate, 1e7], lane && `${origin}: ${lane.name}`),
      input(
        `${side}TtftMs`,
        `First token, ms, ${side}`,
        [0, lane?.ttftMs ?? ttftMs, 1e7],
        lane && `${origin}: ${lane.name}`,
      ),
    ];
    const guess = agreement
      ? `Assumed: ${SLOW_SUCCESS}% × the ${chance(agreement)} of same top tokens in your last race`
      : 'Assumed';
    return [
      ...speed('fast', sorted[0], 100, 50),
      input('fastSuccess', 'Right steps, %, fast', [0.1, SLOW_SUCCESS * (agreement ?? 0.95), 100], guess),
      ...speed('slow', sorted.at(-1), 40, 80),
      input('slowSuccess', 'Right steps, %, slow', [0.1, SLOW_SUCCESS, 100]),
      input('steps', 'Steps in the chain', [1, 10, 1000]),
      input('tokens', 'Tokens for a step', [1, 100, 1e6]),
      input('toolMs', 'Tool time for a step, ms', [0, 500, 1e8]),
      input('checkMs', 'Time for a check, ms', [0, 1000, 1e8]),
      input('voiceMs', 'Voice budget, ms', [1, 450, 1e6]),
    ];
  },

  draw(_, values) {
    const chain = { steps: values.steps, tokens: values.tokens, toolMs: values.toolMs, checkMs: values.checkMs };
    const lanes = ['fast', 'slow'].map((side) => ({
      rate: values[`${side}Rate`],
      ttftMs: values[`${side}TtftMs`],
      success: values[`${side}Success`] / 100,
    }));
    const [fast, slow] = lanes;
    const [fastMs, slowMs] = lanes.map((lane) => expectedMs(lane, chain, chain.steps));
    const even = (/** @type {number} */ span) => chance(breakEven(fast, slow, chain, span));
    const row = (/** @type {string} */ name, /** @type {(lane: typeof fast) => string} */ figure) => [
      name,
      ...lanes.map(figure),
    ];
    const outcome = fastMs <= slowMs ? 'is worth it' : 'is not worth it';
    return {
      verdict: Number.isFinite(fastMs + slowMs)
        ? `The fast lane ${outcome}: it reaches a correct result in ${duration(fastMs)}, against ${duration(slowMs)}, and breaks even where ${even(chain.steps)} of its steps are right.`
        : 'A chain this long almost never comes out right, so check after each step.',
      picture: [
        element('p', { class: 'caption' }, 'Expected time to a correct result, with one check at the end'),
        bars([
          { name: 'Fast', value: fastMs, text: duration(fastMs) },
          { name: 'Slow', value: slowMs, text: duration(slowMs) },
        ]),
        table(
          'Estimated from the inputs below',
          ['Figure', 'Fast', 'Slow'],
          [
            row('Time for a step', (lane) => duration(stepMs(lane, chain))),
            ['Speed-up of a step, with tool time', `${(stepMs(slow, chain) / stepMs(fast, chain)).toFixed(1)}×`, ''],
            row('Whole chain right at the first try', (lane) => chance(lane.success ** chain.steps)),
            row('To a correct result, one check at the end', (lane) => duration(expectedMs(lane, chain, chain.steps))),
            ['Right steps to break even', even(chain.steps), ''],
            row('To a correct result, a check after each step', (lane) => duration(expectedMs(lane, chain, 1))),
            ['Right steps to break even then', even(1), ''],
            row(`Tokens within ${values.voiceMs} ms`, (lane) =>
              tokensWithin(lane, values.voiceMs).toLocaleString('en'),
            ),
          ],
        ),
      ],
    };
  },
};
