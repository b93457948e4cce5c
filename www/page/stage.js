// The place on the page where a recorded race plays. It works before the page's module has loaded.

import { button, element } from '../embed/dom.js';
import { replay } from '../embed/replay.js';

/** @typedef {import('../embed/saved-race.js').SavedRace} SavedRace */

/**
 * The stage gets a `run` event when the visitor asks to run the race.
 * @param {HTMLElement} stage
 * @param {SavedRace} race
 */
export function present(stage, race) {
  const run = button('Run on my device', () => stage.dispatchEvent(new Event('run')), 'primary');
  stage.replaceChildren(
    element('section', { class: 'panel poster', 'aria-label': 'A recorded race' }, replay(race), element('p', {}, run)),
  );
}

/** @param {SavedRace} race */
export async function drawPicture(race) {
  const { picture } = await import('./picture.js');
  return picture(race);
}
