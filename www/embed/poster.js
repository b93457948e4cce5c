// What a widget says before the reader asks for a race.

import { button, element } from './dom.js';

/** @typedef {NonNullable<ReturnType<typeof import('./lanes.js').readLanes>>} Lanes */

/** `owner/name`, with any revision and file. One that ends in `.gguf` itself is more likely a path, so no hub hears of it. */
const HUB_NAME = /^(?:hf\.co\/)?(\w[\w.-]*\/[\w.-]+(?<!\.gguf))(?:@([\w.-]+))?(\/.+\.gguf)?$/i;

/**
 * There is none for a name that only the widget itself can read.
 * @param {string} model
 * @param {string} hub
 */
function weightsOf(model, hub) {
  const [, repository, revision = 'main', file = ''] = HUB_NAME.exec(model) ?? [];
  const own = /^(https?:\/|\.{0,2})\//.test(model) && URL.canParse(model, location.href);
  const place = own
    ? new URL(model, location.href).href
    : repository && `${hub}/${repository}/resolve/${revision}${file}`;
  if (!place || /\.(gguf|safetensors)(\?|$)/i.test(place)) return place;
  return `${place.replace(/\/$/, '')}/model.safetensors`;
}

/** @param {string} url */
async function sizeOf(url) {
  const reply = await fetch(url, { method: 'HEAD', referrerPolicy: 'no-referrer' }).catch(() => undefined);
  const isFile = reply?.ok && !reply.headers.get('content-type')?.includes('html');
  return (isFile && Number(reply.headers.get('content-length'))) || NaN;
}

/** @param {string} start Of the name of a file's cache, as `crates/protocol/src/store.rs` has it. */
async function isStored(start) {
  const cacheName = (await caches.keys()).find((name) => name.startsWith(`photofinish/v1/${start}`));
  return cacheName && caches.match('https://photofinish.invalid/manifest', { cacheName });
}

/**
 * Says what a first run downloads, and where the prompt goes.
 * @param {URLSearchParams} parameters
 * @param {Lanes} lanes
 * @param {boolean} mayAsk Whether another origin may be contacted.
 * @param {string} run What the button starts.
 */
export function costLine(parameters, { loaded, sendsOut }, mayAsk, run) {
  const given = parameters.get('hub')?.trim().replace(/\/$/, '') || 'https://huggingface.co';
  const hub = given.includes('://') ? given : new URL(given, location.href).href;
  const files = [...new Map(loaded.map((lane) => [lane.pin ?? lane.model.toLowerCase(), lane])).values()];
  const sizes = files.map(async ({ model, pin }) => {
    const url = weightsOf(model, hub);
    if (await isStored(pin ? `sha256/${pin.sha256}` : `url/${url}`).catch(() => false)) return 0;
    return pin?.bytes ?? (url && (mayAsk || url.startsWith(`${location.origin}/`)) ? sizeOf(url) : NaN);
  });
  const line = element('span', { class: 'hint' });
  Promise.all(sizes).then((sizes) => {
    const megabytes = sizes.reduce((sum, size) => sum + size, 0) / 1e6;
    const size = megabytes ? `${megabytes.toFixed(megabytes < 10 ? 1 : 0)} MB` : 'a model of unknown size';
    if (megabytes !== 0) line.append(`The first ${run} downloads ${size}, which stays on your device. `);
    else if (files.length) line.append(`The ${files.length > 1 ? 'models are' : 'model is'} stored on this device. `);
    line.append(sendsOut ? 'A remote lane sends the prompt out, once you allow it.' : 'The prompt goes nowhere.');
  });
  return line;
}

/** A URL's file or folder. Its query can hold a token. */
function titleOf(/** @type {string} */ model) {
  const name = model.includes('://') ? model.split(/[?#]/)[0].replace(/\/$/, '').replace(/.*\//, '') : model;
  return name.replace(/%(20|2C|3B)/g, decodeURIComponent);
}

/**
 * @param {URLSearchParams} parameters
 * @param {Lanes} lanes
 * @param {{ recording?: HTMLElement, mayAsk: boolean, onRun: () => void }} options
 */
export function poster(parameters, lanes, { recording, mayAsk, onRun }) {
  const isOneModel = new Set(lanes.local.map(({ model }) => model)).size === 1;
  // A long name is cut at its end, so the precision comes first.
  const names = lanes.local.map(
    ({ model, precision, strategy }) =>
      precision + (isOneModel ? '' : ` ${titleOf(model)}`) + strategy.replaceAll(';', ' '),
  );
  const tag = (/** @type {string} */ name, /** @type {number} */ lane) =>
    element('span', { class: `tag lane-${lane}`, title: name }, name);
  const introduction = () => [
    element('p', { class: 'doing' }, 'What does fast cost', isOneModel ? ` ${titleOf(lanes.local[0].model)}?` : '?'),
    element('p', { class: 'chips' }, ...[...names, ...Array(lanes.remote).fill('remote')].map(tag)),
    element('p', { class: 'given', dir: 'auto' }, parameters.get('prompt') ?? ''),
  ];
  const offer = lanes.haveAddresses
    ? [
        button('Run on my device', onRun, 'primary'),
        costLine(parameters, lanes, mayAsk, parameters.has('report') ? 'run' : 'race'),
      ]
    : [element('span', { class: 'hint' }, 'Its model was a file on that device, so it cannot run here.')];
  return element(
    'div',
    { class: 'poster', part: 'poster' },
    ...(recording ? [recording] : introduction()),
    element('p', { class: 'offer' }, ...offer),
  );
}
