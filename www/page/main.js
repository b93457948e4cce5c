// Starts the page, at the race or at a lab. A recorded race plays while the Leptos module loads, unless a link asks for a race of its own.

import { element, errorLine } from '../embed/dom.js';
import { runtime } from '../embed/runtime.js';
import { fetchRace } from '../embed/saved-race.js';
import { readLink } from '../embed/snippets.js';
import { isolate } from './isolation.js';
import { present } from './stage.js';

const placeholder = /** @type {HTMLElement} */ (document.getElementById('starting'));
const stage = element('div');
placeholder.before(stage);

async function start() {
  const [{ mountPage }] = await Promise.all([runtime(), isolate()]);
  placeholder.remove();
  return mountPage(document.body, stage);
}

const page = start().catch((error) => void placeholder.replaceWith(errorLine(error)));
stage.addEventListener('run', async () => (await page)?.start());

const isBare = [...readLink(location).keys()].every((name) => name === 'hub' || name.startsWith('utm_'));
if (isBare && 'replays' in placeholder.dataset) {
  // A race that starts first empties the stage, and the page does as well without a recording.
  const waiting = stage.appendChild(new Text());
  fetchRace(new URL('../first-race.json', import.meta.url)).then(
    (race) => waiting.parentNode && present(stage, race),
    console.warn,
  );
}
