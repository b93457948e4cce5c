// Starts the page, at the race or at a lab. A recorded race plays while the Leptos module loads, unless a link asks for a race of its own.

import { button, element, errorLine } from '../embed/dom.js';
import { replay } from '../embed/replay.js';
import { runtime } from '../embed/runtime.js';
import { fetchRace } from '../embed/saved-race.js';
import { isolate } from './isolation.js';
import { sharing } from './sharing.js';
import { readLink } from '../embed/snippets.js';

const placeholder = /** @type {HTMLElement} */ (document.getElementById('starting'));
const stage = element('div');
const panel = element('div');
placeholder.before(stage);

/** @param {import('../embed/saved-race.js').SavedRace} race */
function present(race) {
  const run = button('Run on my device', async () => (await page)?.start(), 'primary');
  stage.replaceChildren(
    element('section', { class: 'panel poster', 'aria-label': 'A recorded race' }, replay(race), element('p', {}, run)),
  );
}

async function start() {
  const [{ mountPage }] = await Promise.all([runtime(), isolate()]);
  placeholder.remove();
  const mounted = mountPage(document.body, stage, panel);
  /** @param {import('../embed/saved-race.js').SavedRace} race */
  const reopen = (race) => {
    mounted.fill(new URLSearchParams(race.parameters), false);
    present(race);
    // The page may be coming back from a lab.
    requestAnimationFrame(() => stage.scrollIntoView());
  };
  panel.append(...sharing(panel, mounted, reopen));
  return mounted;
}

const page = start().catch((error) => void placeholder.replaceWith(errorLine(error)));

const isBare = [...readLink(location).keys()].every((name) => name === 'hub' || name.startsWith('utm_'));
if (isBare && 'replays' in placeholder.dataset) {
  // A race that starts first empties the stage, and the page does as well without a recording.
  const waiting = stage.appendChild(new Text());
  fetchRace(new URL('../first-race.json', import.meta.url)).then(
    (race) => waiting.parentNode && present(race),
    console.warn,
  );
}
