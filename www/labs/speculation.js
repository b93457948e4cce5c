// Speculative decoding beside plain decoding, prompt by prompt.

import { element } from '../embed/dom.js';
import { MODELS } from '../generated/catalog.js';
import { QUESTIONS, TEXTS, asking, isLoop, strategyOf, write } from './asking.js';
import { bars, passage } from './drawing.js';
import { amount, count, decodeRate, pace, percent, sum } from './figures.js';

/** @import { Answer, Lab } from './lab.d.ts' */
/** @typedef {{ text: string, kind: 'accepted' | 'rejected' | 'own' }} Mark */
/** @typedef {{ name: string, pairs: { plain: Answer, drafted: Answer }[], prompt: string, tape: Mark[] }} State */

/** The most that are tried for an answer that is no loop. */
const SEEDS = 5;

const PASSAGES = [
  'The ferry to the outer islands leaves the north pier at twenty past seven, stops for mail at the old whaling station, and reaches the lighthouse shortly before noon, unless fog or a westerly gale keeps it in the harbour for another day.',
  'To prune a young pear tree, first remove any branch that is dead or rubs against another, then shorten the main shoots by about a third, always cutting just above a bud that points away from the trunk, and seal nothing.',
  'The committee met on Thursday evening in the village hall, approved the accounts for last year, thanked the retiring treasurer for nine years of patient work, and agreed to repair the roof before the autumn rains begin.',
];

/** Prompts whose answer is in the prompt, which is what lookup is for. */
export function copyTasks(/** @type {boolean} */ isChat) {
  const opening = (/** @type {string} */ text) => text.split(' ').slice(0, 5).join(' ');
  return PASSAGES.map((text) =>
    isChat ? `Repeat this text exactly: ${text}` : `Original: ${text}\nCopy: ${opening(text)}`,
  );
}

const SMALLER = Object.fromEntries(MODELS.flatMap(({ id, larger }) => (larger ? [[larger, id]] : [])));

/** Puts each pass's kept tokens on the tape, then those thrown away, then the lane's own. */
function taping(/** @type {Mark[]} */ tape) {
  let checked = { accepted: 0, rejected: /** @type {string[]} */ ([]) };
  return (/** @type {any} */ news) => {
    if (!Array.isArray(news)) return void (checked = news.checked);
    const marks = (/** @type {string[]} */ texts, /** @type {Mark['kind']} */ kind) =>
      texts.map((text) => ({ text, kind }));
    const texts = news.map(({ text }) => text);
    tape.push(
      ...marks(texts.slice(0, checked.accepted), 'accepted'),
      ...marks(checked.rejected, 'rejected'),
      ...marks(texts.slice(checked.accepted), 'own'),
    );
  };
}

/** @param {Mark} mark */
const drawMark = ({ text, kind }) =>
  element(
    kind === 'rejected' ? 'del' : 'span',
    { class: kind },
    kind === 'rejected' ? text.replaceAll('\n', '↵') : text,
  );

/** @type {Lab<State>} */
export default {
  question: 'Can f32 give its own answer at nearer int8’s speed?',
  action: 'Race with a draft',
  method:
    'A draft guesses up to seven tokens, and the lane checks them in one pass. It keeps a guess only where it would have picked that token itself. ' +
    'Each prompt runs with and without the draft, in alternating order, and with the next seed if its answer is a loop. Speeds leave out the first token. Lookup gets greedy tasks that copy from the prompt, which is its best case.',
  choices: (model) => [
    ['int8 draft', 'f32;draft=int8'],
    ['int4 draft', 'f32;draft=int4'],
    ['Prompt lookup', 'f32;draft=lookup'],
    ...(Object.hasOwn(SMALLER, model)
      ? [/** @type {[string, string]} */ (['A smaller model', `f32;draft=${SMALLER[model]}:int8`])]
      : []),
  ],
  settings: () => ({ 'max-tokens': '40' }),
  start: () => ({ name: 'f32', pairs: [], prompt: '', tape: [] }),

  *run(state, { lanes: [lane], parameters, advance }) {
    strategyOf(lane, ['draft', 'lookup'], 'f32;draft=int8');
    const [own, isChat] = [parameters.get('prompt'), Boolean(lane.request.prompt.chat)];
    const copies = lane.request.strategy === 'lookup' && !own;
    const prompts = own ? [own] : copies ? copyTasks(isChat) : isChat ? QUESTIONS : TEXTS;
    const sampling = copies ? { ...lane.request.sampling, temperature: 0 } : lane.request.sampling;
    state.name = lane.precision;
    for (const [index, prompt] of prompts.entries()) {
      advance(index, prompts.length);
      const request = { ...asking(lane.request, prompt), sampling: { ...sampling } };
      const sides = {
        plain: () => write({ ...request, strategy: 'plain' }),
        drafted() {
          [state.prompt, state.tape] = [isChat ? `${prompt}\n\n` : prompt, []];
          return write(request, taping(state.tape));
        },
      };
      const [first, second] = index % 2 ? [sides.plain, sides.drafted] : [sides.drafted, sides.plain];
      let one = yield* first();
      for (let tries = 1; tries < SEEDS && sampling.temperature > 0 && isLoop(one); tries++) {
        request.sampling.seed = (sampling.seed + tries) >>> 0;
        one = yield* first();
      }
      const other = yield* second();
      state.pairs.push(index % 2 ? { plain: one, drafted: other } : { plain: other, drafted: one });
    }
  },

  draw({ name, pairs, prompt, tape }) {
    const [fast, slow] = [decodeRate(pairs.map(({ drafted }) => drafted)), decodeRate(pairs.map(({ plain }) => plain))];
    const [accepted, drafted] = [
      sum(pairs, (pair) => pair.drafted.work?.accepted ?? 0),
      sum(pairs, (pair) => pair.drafted.work?.drafted ?? 0),
    ];
    const same = pairs.filter((pair) => `${pair.plain.ids}` === `${pair.drafted.ids}`).length;
    const kept = drafted
      ? `kept ${percent(accepted / drafted)} of ${count(drafted, 'drafted token')}`
      : 'found nothing to draft';
    const speed = Number.isFinite(fast / slow) ? `decoded ${pace(fast / slow)} alone` : 'wrote too little to be timed';
    const legend = [
      drawMark({ text: 'accepted', kind: 'accepted' }),
      drawMark({ text: 'rejected', kind: 'rejected' }),
      drawMark({ text: `${name}’s own`, kind: 'own' }),
    ];
    return {
      verdict: pairs.length
        ? `With the draft, ${name} ${speed}, ${kept}, and wrote the very same tokens on ${same} of ${count(pairs.length, 'prompt')}.`
        : '',
      picture: [
        bars([
          { name: 'With the draft', value: fast, text: `${amount(fast)} tokens/s` },
          { name: 'Alone', value: slow, text: `${amount(slow)} tokens/s` },
        ]),
        passage(prompt, ...tape.map(drawMark)),
        element('p', { class: 'legend' }, ...legend),
      ],
    };
  },
};
