// What a lab says before the reader asks for it.

import { LABS } from '../generated/labs.js';
import { button, element } from './dom.js';
import { entryOf, modelOf, readLanes } from './lanes.js';
import { costLine } from './poster.js';

/**
 * There is none for an estimate, which has a verdict from the start, or where an attribute may be wrong.
 * @param {URLSearchParams} given
 * @param {{ mayAsk: boolean, wake: (starts: boolean) => void }} options
 */
export function labPoster(given, { mayAsk, wake }) {
  const lab = LABS.find(({ name }) => name === given.get('lab')?.trim().toLowerCase());
  if (!lab?.lanes.length) return undefined;
  const parameters = new URLSearchParams(given);
  const larger = entryOf(modelOf(given))?.larger;
  const usual = lab.lanes.find((lanes) => larger || !lanes.includes('LARGER'))?.replace('LARGER', `${larger}`) ?? '';
  if (!given.get('lanes')?.trim()) parameters.set('lanes', usual);
  // A teacher is never a site's own file.
  if (lab.name === 'distill' && !given.get('hub')?.trim()) parameters.set('hub', 'https://huggingface.co');
  const unread = lab.unread.filter((name) => given.has(name));
  const lanes = readLanes(parameters, unread, usual.split(' ').length);
  if (!lanes?.haveAddresses || !lanes.local[0]?.strategy.startsWith(/;.+?=/.exec(usual)?.[0] ?? '')) return undefined;
  return element(
    'div',
    { class: 'poster', part: 'poster lab' },
    element('h2', {}, lab.question),
    element('p', { class: 'recorded' }, element('b', {}, 'A recording, not your device. '), lab.recorded ?? ''),
    element(
      'p',
      { class: 'offer' },
      button(lab.action, () => wake(true), 'primary'),
      button('Details and options', () => wake(false)),
      costLine(parameters, lanes, mayAsk, 'run'),
    ),
  );
}
