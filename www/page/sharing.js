// The page's panel for links, embed code, saved races, images and the history.

import { button, element, errorLine } from '../embed/dom.js';
import { remember, remembered } from './history.js';
import { readRace, stamp } from '../embed/saved-race.js';
import { embedCode, link } from '../embed/snippets.js';

/** @typedef {import('../embed/saved-race.js').SavedRace} SavedRace */

/**
 * @param {string} name
 * @param {Blob} file
 */
function save(name, file) {
  const href = URL.createObjectURL(file);
  element('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Saved as ${name}.`;
}

/**
 * @param {import('../photofinish-page.js').Mounted} page
 * @param {(race: SavedRace) => void} show Puts a race on stage.
 */
export function sharing(page, show) {
  /** @type {SavedRace | undefined} The last that was run or opened. */
  let current;
  const outcome = element('div', { class: 'hint', 'aria-live': 'polite' });
  const list = element('ol', { class: 'history' });
  const summary = element('summary');

  /** @param {() => Promise<string | Node> | string} act */
  const telling = (act) => async () => {
    try {
      outcome.replaceChildren(await act());
    } catch (error) {
      outcome.replaceChildren(errorLine(error));
    }
  };
  /** @param {typeof link} write */
  const copy = async (write) => {
    if (page.hasOwnFiles())
      throw new Error('A model made of your own files has no address. Choose one on a hub, or use “Save race”.');
    const text = write(page.parameters(), location.href);
    try {
      await navigator.clipboard.writeText(text);
      return 'Copied.';
    } catch {
      return element(
        'label',
        { class: 'prompt-row' },
        'Copy it from here:',
        element('textarea', { readonly: '' }, text),
      );
    }
  };
  const raced = () => {
    if (!current) throw new Error('There is no race to save yet. Press Race first.');
    return current;
  };
  /** @param {SavedRace} race */
  const open = (race) => {
    show((current = race));
    return 'Opened.';
  };

  function listHistory() {
    const items = remembered().map(({ race, forget }) => {
      const when = new Date(race.recordedAt).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'short' });
      const about = element(
        'span',
        {},
        element('bdi', {}, race.report.prompt),
        element('small', {}, `${when} · ${race.verdict[0] ?? ''}`),
      );
      const remove = () => {
        forget();
        listHistory();
        summary.focus();
      };
      return element(
        'li',
        {},
        about,
        button(
          'Open',
          telling(() => open(race)),
          'link',
        ),
        button('Forget', remove, 'link'),
      );
    });
    list.replaceChildren(...items);
    summary.textContent = `Races kept on this device: ${items.length}`;
  }
  listHistory();
  addEventListener('storage', listHistory);
  const keep = () => {
    const record = page.record();
    if (!record) return '';
    try {
      remember((current = stamp(record)));
    } catch {
      return 'This browser would not keep the race in the history. “Save race” keeps it as a file.';
    }
    listHistory();
    return '';
  };
  document.addEventListener('result', telling(keep));

  const picker = element('input', { type: 'file', accept: '.json,application/json' });
  picker.onchange = telling(async () => {
    const [file] = picker.files ?? [];
    // The same file can then be chosen again.
    picker.value = '';
    return file ? open(await readRace(file, file.name)) : '';
  });
  const actions = [
    button(
      'Copy link',
      telling(() => copy(link)),
    ),
    button(
      'Copy embed code',
      telling(() => copy(embedCode)),
    ),
    button(
      'Save race',
      telling(() => save('photofinish-race.json', new Blob([`${JSON.stringify(raced())}\n`]))),
    ),
    button(
      'Save as image',
      telling(async () => save('photofinish-race.png', await (await import('./picture.js')).picture(raced()))),
    ),
    element('label', { class: 'picker' }, 'Open a saved race', picker),
  ];
  return [
    element('h2', { id: 'sharing', class: 'caption' }, 'Share and keep'),
    element('div', { class: 'chips' }, ...actions),
    outcome,
    element('details', {}, summary, list),
  ];
}
