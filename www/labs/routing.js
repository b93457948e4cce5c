// A fast lane that hands over to a strong one, beside each alone, chance, and plan-and-execute.

import { element } from '../embed/dom.js';
import { MODELS } from '../generated/catalog.js';
import { strategyOf } from './asking.js';
import { plot } from './drawing.js';
import { count, pace } from './figures.js';
import { byChance, choose, halves, perRequest } from './sweep.js';
import {
  AXES,
  PARTNER_ALONE,
  column,
  drawScene,
  emptyTrial,
  point,
  runTrial,
  score,
  scoreboard,
  trialSettings,
} from './trial.js';

/** @import { Graded } from './trial.js' */

const LARGER = Object.fromEntries(MODELS.flatMap(({ id, larger }) => (larger ? [[id, larger]] : [])));
const TOKEN_THRESHOLDS = [0.1, 0.3, 0.6];
const [FAST, STRONG, PLAN, FIRST_PER_TOKEN] = [0, 1, 2, 3];

/** @type {import('./lab.d.ts').Lab<import('./trial.js').Trial>} */
export default {
  question: 'Can a fast lane tell when to hand over to a strong one?',
  action: 'Run the test set',
  method:
    'Confidence is the probability of the fast lane’s top token, or for a request the mean of those. The curve per request is added up from each prompt’s measured fast and strong answers, ' +
    'and the curve per token is run at each threshold. A threshold is chosen on the odd-numbered prompts, and all that is shown is from the even-numbered ones. ' +
    'For a strong lane at an endpoint, which gets two requests a prompt, set Lanes under Options to int8;route=MODEL:remote@URL.',
  choices: (model) => [
    ...(Object.hasOwn(LARGER, model)
      ? [/** @type {[string, string]} */ ([`int8, then ${LARGER[model]}`, `int8;route=${LARGER[model]}:f32;per=token`])]
      : []),
    ['int4, then f32', 'int4;route=f32;per=token'],
  ],
  settings: trialSettings,
  usesTestSet: true,
  start: emptyTrial,

  *run(trial, setup) {
    const { perToken } = strategyOf(setup.lanes[0], ['route'], 'int8;route=f32');
    yield* runTrial(trial, setup, [
      { name: 'Always fast', strategy: () => ({ route: { threshold: 0, perToken: false } }) },
      { name: 'Always strong', strategy: () => PARTNER_ALONE },
      { name: 'Plan and execute', strategy: () => 'plan', isShown: true },
      ...(perToken ? TOKEN_THRESHOLDS : []).map((threshold) => ({
        name: 'Per token',
        strategy: () => ({ route: { threshold, perToken } }),
      })),
    ]);
  },

  draw(trial) {
    const [{ tuning, heldOut }, scene] = [halves(trial.rows), drawScene(trial.scene, { samples: '', notes: 'Plan' })];
    if (!heldOut.length) {
      return {
        verdict: tuning.length
          ? 'One prompt is too few: a threshold is chosen on one half, and reported on the other.'
          : '',
        picture: [element('div', { class: 'pair' }, scene, plot(AXES, []))],
      };
    }
    const entrant = (/** @type {number} */ index) => (/** @type {Graded[][]} */ rows) => score(column(rows, index));
    const [fast, strong, planned] = [FAST, STRONG, PLAN].map((index) => entrant(index)(heldOut));
    const perToken = TOKEN_THRESHOLDS.slice(0, trial.names.length - FIRST_PER_TOKEN).map((threshold, index) => ({
      threshold,
      scoreOn: entrant(FIRST_PER_TOKEN + index),
    }));
    const sweeps = [
      { name: 'Per request', policies: perRequest() },
      { name: 'Per token', policies: perToken },
    ]
      .filter(({ policies }) => policies.length)
      .map((sweep) => {
        const { threshold, scoreOn } = choose(sweep.policies, tuning);
        return { ...sweep, threshold, chosen: scoreOn(heldOut) };
      });
    const curves = sweeps.map(({ name, policies, threshold }) => ({
      name,
      points: policies.map((policy) => ({
        ...point(policy.scoreOn(heldOut)),
        label: threshold && policy.threshold === threshold ? `${threshold}` : '',
      })),
    }));
    const [{ threshold, chosen }] = sweeps;
    const chance = byChance(fast, strong, chosen.ms);
    const standing =
      chosen.right > chance + 0.5 ? 'beats' : chosen.right < chance - 0.5 ? 'loses to' : 'is no better than';
    const series = [
      ...curves,
      {
        name: 'At random, expected',
        isDashed: true,
        points: [
          { ...point(fast), label: 'fast' },
          { ...point(strong), label: 'strong' },
        ],
      },
      { name: trial.names[PLAN], points: [point(planned)] },
    ];
    return {
      verdict: threshold
        ? `Handing over below a confidence of ${threshold} got ${chosen.right} of ${count(chosen.all, 'held-out prompt')} right, against ${fast.right} for the fast lane and ${strong.right} for the strong; ` +
          `it ran ${pace(strong.ms / chosen.ms)} the strong lane, and ${standing} routing at random.`
        : `Handing over gained nothing on the first half, so the fast lane keeps every request: it got ${fast.right} of ${count(fast.all, 'held-out prompt')} right, against ${strong.right} for the strong lane.`,
      picture: [
        element('div', { class: 'pair' }, scene, plot(AXES, series)),
        scoreboard(trial, 'On the held-out half', [
          [trial.names[FAST], fast],
          [trial.names[STRONG], strong],
          ...sweeps.map(
            (sweep) => /** @type {[string, typeof fast]} */ ([`${sweep.name}, below ${sweep.threshold}`, sweep.chosen]),
          ),
          [trial.names[PLAN], planned],
        ]),
      ],
    };
  },
};
