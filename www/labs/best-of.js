// The best of N fast samples, by each picker, against one slow answer.

import { element } from '../embed/dom.js';
import { strategyOf } from './asking.js';
import { plot } from './drawing.js';
import { count } from './figures.js';
import {
  AXES,
  PARTNER_ALONE,
  column,
  drawScene,
  emptyTrial,
  gain,
  point,
  runTrial,
  score,
  scoreboard,
  trialSettings,
} from './trial.js';

const EXAMPLE = 'int8;best-of=8;judge=f32';

/** @type {import('./lab.d.ts').Lab<import('./trial.js').Trial>} */
export default {
  question: 'Do several fast answers beat one slow one?',
  action: 'Run the test set',
  method:
    'The samples are written in one batch, from one reading of the prompt. The first is greedy, and the others have a temperature of 0.7. The vote goes word by word. ' +
    'The judge is the slow lane, and picks the sample that it finds likeliest. The checker knows the expected answer, as a unit test would, so it shows the most that any picker could get.',
  choices: () => [
    ['Best of 8', EXAMPLE],
    ['Best of 4', 'int8;best-of=4;judge=f32'],
    ['Best of 16', 'int8;best-of=16;judge=f32'],
  ],
  settings: trialSettings,
  usesTestSet: true,
  start: emptyTrial,

  *run(trial, setup) {
    const { samples, picker } = strategyOf(setup.lanes[0], ['bestOf'], EXAMPLE);
    if (picker !== 'judge')
      throw new Error(`This lab needs a judge as its slow lane, as in ${EXAMPLE}. Change it under Options.`);
    yield* runTrial(trial, setup, [
      { name: 'One fast answer', strategy: () => 'plain' },
      { name: 'One slow answer', strategy: () => PARTNER_ALONE },
      { name: `Best of ${samples} by vote`, strategy: () => ({ bestOf: { samples, picker: 'vote' } }), isShown: true },
      { name: `Best of ${samples} by the judge`, strategy: () => ({ bestOf: { samples, picker } }) },
      {
        name: `Best of ${samples} by a checker`,
        strategy: (checker) => ({ bestOf: { samples, picker: { checker } } }),
      },
    ]);
  },

  draw(trial) {
    const scores = trial.rows.length ? trial.names.map((_, entrant) => score(column(trial.rows, entrant))) : [];
    const top = element(
      'div',
      { class: 'pair' },
      drawScene(trial.scene, { samples: 'Samples' }),
      plot(
        AXES,
        scores.map((one, index) => ({ name: trial.names[index], points: [point(one)] })),
      ),
    );
    if (!scores.length) return { verdict: '', picture: [top] };
    const [, slow, voted, judged, checked] = scores;
    const [best, name] = judged.right > voted.right ? [judged, trial.names[3]] : [voted, trial.names[2]];
    return {
      verdict:
        `On ${count(slow.all, 'prompt')}, ${name.toLowerCase()} got ${gain(best, slow)} one slow answer, in ${(best.ms / slow.ms).toFixed(1)}× the time; ` +
        `with a checker it got ${checked.right}, against ${slow.right}.`,
      picture: [
        top,
        scoreboard(
          trial,
          'Each way to answer',
          scores.map((one, index) => [trial.names[index], one]),
        ),
      ],
    };
  },
};
