// The page's panel of stored models. `crates/protocol/src/store.rs` has the format.

import { button, element, errorLine } from '../embed/dom.js';
import { singleClick } from './clicks.js';

const PREFIX = 'photofinish/v1/';
/** The page's model lines listen for it, and send it too. */
const CHANGE = 'photofinish-stored';

/** @param {string} name One file's cache. */
async function describe(name) {
  const cache = await caches.open(name);
  const all = await cache.keys();
  // Opening a cache that has only just been removed makes an empty one.
  if (!all.length) return [];
  const keys = all.filter(({ url }) => /\/(manifest|unfinished)$/.test(url));
  const manifests = await Promise.all(keys.map(async (key) => (await cache.match(key))?.json().catch(() => undefined)));
  const bytes = manifests
    .flatMap((manifest) => manifest?.pieces ?? [])
    .reduce((sum, length) => sum + (Number(length) || 0), 0);
  // A manifest need not name its model.
  const model =
    manifests.find((manifest) => manifest?.model)?.model ??
    name.slice(PREFIX.length).replace(/^url\/|(\/resolve)?\/[^/]*\/[^/]*$/g, '');
  return [{ name, model: `${model}`, bytes, isWhole: keys.some(({ url }) => new URL(url).pathname === '/manifest') }];
}

async function storedModels() {
  const names = (await caches.keys()).filter((name) => name.startsWith(PREFIX));
  const files = (await Promise.all(names.map(describe))).flat();
  return [...new Set(files.map(({ model }) => model))]
    .sort()
    .map((model) => ({ model, files: files.filter((file) => file.model === model) }));
}

/** @param {{ bytes: number }[]} files */
function size(files) {
  const megabytes = files.reduce((sum, { bytes }) => sum + bytes, 0) / 1e6;
  return `${megabytes.toFixed(megabytes < 10 ? 1 : 0)} MB`;
}

export function storedPanel() {
  const [summary, list] = [element('summary', {}, 'Models stored on this device'), element('ol', { class: 'history' })];
  const details = element('details', {}, summary, list);

  /** @param {{ name: string }[]} files */
  const remove = async (files) => {
    await Promise.allSettled(files.map(({ name }) => caches.delete(name)));
    dispatchEvent(new Event(CHANGE));
    summary.focus({ preventScroll: true });
  };
  /**
   * @param {string} name
   * @param {string} about
   * @param {{ name: string }[]} files
   */
  const row = (name, about, files) => {
    const remover = button(
      'Remove',
      singleClick(() => remove(files)),
      'link',
    );
    remover.ariaLabel = `Remove ${name}`;
    return element('li', {}, element('span', {}, element('bdi', {}, name), element('small', {}, about)), remover);
  };
  async function refresh() {
    if (!details.open) return;
    try {
      const models = await storedModels();
      const rows = models.map(({ model, files }) =>
        row(
          model,
          size(files) +
            (files.every(({ isWhole }) => isWhole) ? '' : ', unfinished. The next race goes on from there.'),
          files,
        ),
      );
      const all = models.flatMap(({ files }) => files);
      if (models.length > 1) rows.push(row('All of them', size(all), all));
      list.replaceChildren(...(rows.length ? rows : [element('li', {}, 'None.')]));
    } catch {
      list.replaceChildren(
        element('li', {}, errorLine('This browser allows the page no storage, so each race downloads its model.')),
      );
    }
  }
  details.addEventListener('toggle', refresh);
  for (const type of [CHANGE, 'focus']) addEventListener(type, refresh);
  return details;
}
