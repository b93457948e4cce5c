// Parallel-Distill-Refine beside a single pass.

import { strategyOf } from './asking.js';
import { amount, count, duration, mean } from './figures.js';
import { column, drawScene, emptyTrial, gain, runTrial, score, scoreboard, trialSettings } from './trial.js';

const lane = (/** @type {number} */ rounds) => `int8;refine=${rounds};drafts=4;workspace=16`;

/** @type {import('./lab.d.ts').Lab<import('./trial.js').Trial>} */
export default {
  question: 'Does a model do better if it drafts in parallel, condenses, and answers again?',
  action: 'Run the test set',
  method:
    'This is Parallel-Distill-Refine (arXiv 2510.01123). In each round the model writes its drafts in one batch, and condenses them into a workspace of bounded size. ' +
    'The next round, and at last the answer, see only the prompt and that workspace. Sequential tokens are those that had to wait for one another. The paper’s models are far larger.',
  choices: () => [
    ['1 round', lane(1)],
    ['2 rounds', lane(2)],
    ['3 rounds', lane(3)],
  ],
  settings: trialSettings,
  usesTestSet: true,
  start: emptyTrial,

  *run(trial, setup) {
    const refine = strategyOf(setup.lanes[0], ['refine'], lane(1));
    yield* runTrial(trial, setup, [
      { name: 'A single pass', strategy: () => 'plain' },
      {
        name: `${count(refine.rounds, 'round')} of ${refine.drafts} drafts`,
        strategy: () => ({ refine }),
        isShown: true,
      },
    ]);
  },

  draw(trial) {
    const scene = drawScene(trial.scene, { samples: 'Drafts', notes: 'Workspace' });
    if (!trial.rows.length) return { verdict: '', picture: [scene] };
    const [single, refined] = [0, 1].map((entrant) => {
      const answers = column(trial.rows, entrant);
      const total = mean(answers, ({ work, ids }) => work?.totalTokens ?? ids.length);
      const sequential = mean(answers, ({ work, ids }) => work?.sequentialTokens ?? ids.length);
      return {
        ...score(answers),
        name: trial.names[entrant],
        total,
        sequential,
        firstMs: mean(answers, ({ firstMs }) => firstMs),
      };
    });
    const more = ['First answer token', 'Tokens in all', 'Sequential tokens'];
    return {
      verdict:
        `On ${count(single.all, 'prompt')}, refining got ${gain(refined, single)} a single pass, for ${(refined.total / single.total).toFixed(1)}× the tokens, ` +
        `and its answer began after ${duration(refined.firstMs)} instead of ${duration(single.firstMs)}.`,
      picture: [
        scene,
        scoreboard(
          trial,
          'Means for an answer',
          [single, refined].map((one) => [
            one.name,
            one,
            duration(one.firstMs),
            amount(one.total),
            amount(one.sequential),
          ]),
          more,
        ),
      ],
    };
  },
};
