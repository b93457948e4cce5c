// Plays a saved race at its recorded pace. It has the live race's look, and needs no WebAssembly.

import { button, element, whenSeen } from './dom.js';
import { provenance, rateOf, setUpOf, unitOf } from './saved-race.js';
import { splitTerms } from './terms.js';

/** @typedef {import('./saved-race.js').SavedRace} SavedRace */

/**
 * @param {SavedRace} race
 * @param {number} lane
 */
function replayLane(race, lane) {
  const { name, parting, tokens } = race.lanes[lane];
  const tag = () => element('span', { class: 'tag', title: name }, name);
  const run = element('div', { class: 'run' });
  const parted = element('div', { class: 'parted' });
  const clock = element('span', { class: 'clock' });
  const rail = element('div', { class: 'rail', 'aria-hidden': 'true' }, run, parted);
  rail.style.setProperty('--cells', `${Math.min(race.distance, 128)}`);
  const along = (/** @type {number} */ count) => `${Math.min(Math.max(count, 0) / race.distance, 1) * 100}%`;
  const first = parting ?? tokens.length;
  parted.style.left = along(first);

  const before = new Text();
  const mark = element('mark', { title: 'The first different token' });
  const after = new Text();
  const about = {
    class: 'answer',
    part: 'answer',
    dir: 'auto',
    tabindex: '0',
    role: 'group',
    'aria-label': `What ${name} wrote in the recording`,
  };
  const answer = element('div', about, element('span', { class: 'given' }, race.given), before, mark, after);
  const figures = element(
    'p',
    { class: 'rate' },
    tag(),
    element('b', {}, rateOf(race, lane)),
    element('span', {}, unitOf(race, lane)),
  );

  return {
    strip: element('div', { class: `strip lane-${lane}` }, tag(), rail, clock),
    card: element(
      'div',
      { class: `panel lane lane-${lane}`, part: 'lane' },
      figures,
      answer,
      element('p', { class: 'hint' }, setUpOf(race, lane)),
    ),
    /** @param {number} ms */
    draw(ms) {
      const come = tokens.filter(({ atMs }) => atMs <= ms);
      const texts = come.map(({ text }) => text);
      run.style.width = along(come.length);
      parted.style.width = along(come.length - first);
      clock.textContent = `${((come.at(-1)?.atMs ?? 0) / 1000).toFixed(2)} s`;
      before.data = texts.slice(0, first).join('');
      mark.textContent = texts[first] ?? '';
      after.data = texts.slice(first + 1).join('');
    },
  };
}

/** @param {SavedRace} race */
function verdictOf({ headlines, verdict }) {
  /** @type {Set<string>} */
  const met = new Set();
  const explained = (/** @type {string} */ text) =>
    splitTerms(text, met).map(([piece, title]) => (title ? element('dfn', { tabindex: '0', title }, piece) : piece));
  return verdict.flatMap((figures, index) => {
    const headline = headlines?.[index];
    return [
      headline ? element('p', { class: 'headline', part: 'headline' }, ...explained(headline)) : '',
      element('p', { class: 'verdict' }, ...explained(figures)),
    ];
  });
}

/**
 * It plays once it is in view.
 * @param {SavedRace} race
 */
export function replay(race) {
  const lanes = race.lanes.map((_, lane) => replayLane(race, lane));
  const endMs = Math.max(...race.lanes.map(({ tokens }) => tokens.at(-1)?.atMs ?? 0));
  let frame = 0;
  const play = (/** @type {number} */ began = performance.now()) => {
    const ms = performance.now() - began;
    for (const lane of lanes) lane.draw(ms);
    cancelAnimationFrame(frame);
    if (ms < endMs && view.isConnected) frame = requestAnimationFrame(() => play(began));
  };
  const label = [
    element('b', {}, 'A recording. '),
    `${provenance(race)}. `,
    button('Play again', () => play(), 'link'),
  ];
  const view = element(
    'div',
    { class: 'replay' },
    element('p', { class: 'hint' }, ...label),
    element('div', { class: 'said' }, ...verdictOf(race), element('p', { class: 'note' }, race.notes ?? '')),
    element(
      'div',
      { class: 'track', part: 'track' },
      ...lanes.map(({ strip }) => strip),
      element('p', { class: 'photo' }, race.clocks ?? ''),
    ),
    element('div', { class: 'lanes' }, ...lanes.map(({ card }) => card)),
  );
  const isCalm = matchMedia('(prefers-reduced-motion: reduce)').matches;
  for (const lane of lanes) lane.draw(isCalm ? endMs : -1);
  if (!isCalm) whenSeen(view, play);
  return view;
}
