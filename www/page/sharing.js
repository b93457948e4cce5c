// The page's panel for links, embed code, saved races, images and the history.

import { button, element, errorLine } from '../embed/dom.js';
import { singleClick } from './clicks.js';
import { remember, remembered } from './history.js';
import { readRace, stamp } from '../embed/saved-race.js';
import { embedCode, link } from '../embed/snippets.js';

/** @typedef {import('../embed/saved-race.js').SavedRace} SavedRace */

/** Firefox opens no longer address. */
const MAX_LINK_LENGTH = 2 ** 20;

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

/** @param {SavedRace} race */
const when = (race) => new Date(race.recordedAt).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'short' });

/**
 * @param {HTMLElement} panel
 * @param {import('../photofinish-page.js').Mounted} page
 * @param {(race: SavedRace) => void} show Puts a race on stage.
 */
export function sharing(panel, page, show) {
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
    const parameters = page.parameters(write === embedCode);
    const whole = write(parameters, location.href);
    const shorter = write(
      parameters.filter(([name]) => !['set', 'set-name'].includes(name)),
      location.href,
    );
    const text = whole.length > MAX_LINK_LENGTH ? shorter : whole;
    const remark = text === whole ? '' : ' The test set is too long for a link, so send its file beside that.';
    try {
      await navigator.clipboard.writeText(text);
      return `Copied.${remark}`;
    } catch {
      return element(
        'label',
        { class: 'prompt-row' },
        `${remark} Copy it from here:`.trim(),
        element('textarea', { readonly: '' }, text),
      );
    }
  };
  const raced = () => {
    if (!current) throw new Error('There is no race to save yet. Press Race first.');
    return current;
  };
  /** @param {(race: SavedRace) => Promise<string> | string} write */
  const saving = (write) =>
    telling(async () => {
      const race = raced();
      const said = `${await write(race)} It is the race of ${when(race)}, on “${race.report.prompt.slice(0, 60)}”.`;
      return page.hasUnfinishedRace() ? `${said} Your latest race did not finish, so it cannot be saved.` : said;
    });
  /** @param {SavedRace} race */
  const open = (race) => {
    show((current = race));
    return 'Opened.';
  };
  /** @param {File | undefined} file */
  const openFile = (file) => telling(async () => (file ? open(await readRace(file, file.name)) : ''))();
  /** @param {SavedRace} race */
  const forgotten = (race) => {
    const undo = () => {
      remember(race);
      listHistory();
      summary.focus();
      return 'It is back.';
    };
    return element('span', {}, `The race of ${when(race)} is forgotten. `, button('Undo', telling(undo), 'link'));
  };

  function listHistory() {
    const items = remembered().map(({ race, forget }) => {
      const about = element(
        'span',
        {},
        element('bdi', {}, race.report.prompt),
        element('small', {}, `${when(race)} · ${race.verdict[0] ?? ''}`),
      );
      const remove = () => {
        forget();
        listHistory();
        summary.focus({ preventScroll: true });
        outcome.replaceChildren(forgotten(race));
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
        button('Forget', singleClick(remove), 'link'),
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
  picker.onchange = () => {
    openFile(picker.files?.[0]);
    // The same file can then be chosen again.
    picker.value = '';
  };
  // The page takes dropped files, and passes on those that look like a saved race.
  panel.addEventListener('race-file', async (event) => {
    await openFile(/** @type {CustomEvent<File>} */ (event).detail);
    outcome.querySelector('.error')?.scrollIntoView();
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
      saving((race) => save('photofinish-race.json', new Blob([`${JSON.stringify(race)}\n`]))),
    ),
    button(
      'Save as image',
      saving(async (race) => save('photofinish-race.png', await (await import('./picture.js')).picture(race))),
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
