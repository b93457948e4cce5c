// What a widget says before the reader asks for a race. It loads no WebAssembly, so it repeats a little of
// src/link.rs, and a test holds the two together.

import { CHAT_MODEL, DEFAULT_MODEL, MODELS, PRECISIONS } from '../generated/catalog.js';
import { button, element } from './dom.js';
import { HOSTED } from './hosted.js';

const entryOf = (/** @type {string} */ model) => MODELS.find(({ id }) => id === model.toLowerCase());
const LANE = new RegExp(`^(?:([^;]+):)?(${PRECISIONS.join('|')})(?:@(?:auto|cpu|gpu))?(;.*)?$`, 'i');

const PRESETS = new Map([
  ['int8', 'int8 f32'],
  ['teacher', `${DEFAULT_MODEL}:f32 ${entryOf(DEFAULT_MODEL)?.larger}:f32`],
  ['ladder', 'mxfp4 int4 int8 f32'],
  ['backends', 'int8@gpu int8@cpu'],
]);
const NUMBERS = ['max-tokens', 'temperature', 'top-k', 'top-p', 'repetition-penalty', 'seed', 'reference'];
export const PARAMETERS = [
  'model',
  'prompt',
  'preset',
  'lanes',
  'backend',
  'hub',
  'chat',
  'system',
  'turns',
  ...NUMBERS,
];

/** @param {string | null} flag */
export const isOn = (flag) => flag !== null && !/^\s*(false|0|no|off)\s*$/i.test(flag);

export const usualModel = (/** @type {boolean} */ isChat) => HOSTED[0]?.model ?? (isChat ? CHAT_MODEL : DEFAULT_MODEL);

/**
 * The lanes on this device, the models that they load, and how many lanes and partners are remote.
 * There are none if a parameter is plainly wrong.
 * @param {URLSearchParams} parameters
 */
export function readLanes(parameters) {
  const given = (/** @type {string} */ name) => parameters.get(name)?.trim() ?? '';
  const all = (given('lanes') || PRESETS.get(given('preset').toLowerCase() || 'int8'))?.match(/[^\s,]+/g) ?? [];
  const isLocal = (/** @type {string} */ lane) => !/^([^;]*:)?remote@/.test(lane);
  const read = (/** @type {string} */ lane, shared = given('model') || usualModel(isOn(parameters.get('chat')))) => {
    const [, model = shared, precision = '', strategy = ''] = LANE.exec(lane) ?? [];
    const hosted = given('hub') ? [] : HOSTED.filter((file) => file.model.toLowerCase() === model.toLowerCase());
    const file =
      hosted.find((one) => one.precision === precision.toLowerCase()) ?? hosted.find((one) => one.precision === 'f32');
    const partner = /;(?:draft(?!=lookup)|judge|route|planner)=([^;]+)/i.exec(strategy)?.[1];
    return { model, precision, strategy, partner, file, bytes: file?.bytes ?? entryOf(model)?.bytes };
  };
  const local = all.filter(isLocal).map((lane) => read(lane));
  const loaded = [
    ...local,
    ...local.flatMap(({ partner, model }) => (partner && isLocal(partner) ? [read(partner, model)] : [])),
  ];
  const isSound =
    all.length >= (given('lab') ? 1 : 2) &&
    all.length <= 4 &&
    loaded.every(({ model, precision, bytes }) => precision && (bytes || model.includes('/'))) &&
    /^(auto|cpu|gpu|)$/i.test(given('backend')) &&
    NUMBERS.every((name) => Number(given(name).replace(',', '.')) >= 0);
  return isSound
    ? { local, loaded, remote: all.length - local.length, sendsOut: all.some((lane) => lane.includes('remote@')) }
    : undefined;
}

/**
 * Asks a model's server how large its weights are.
 * @param {string} model
 * @param {string} hub
 */
async function sizeOnHub(model, hub) {
  const place = /^https?:/.test(model) ? model : `${hub}/${model.replace(/^[^/]+\/[^/]+/, '$&/resolve/main')}`;
  const url = /\.(gguf|safetensors)(\?|$)/i.test(place) ? place : `${place.replace(/\/$/, '')}/model.safetensors`;
  const reply = await fetch(url, { method: 'HEAD', referrerPolicy: 'no-referrer' }).catch(() => undefined);
  return (
    (reply?.ok &&
      !reply.headers.get('content-type')?.includes('html') &&
      Number(reply.headers.get('content-length'))) ||
    NaN
  );
}

/**
 * @param {NonNullable<ReturnType<typeof readLanes>>} lanes
 * @param {string} hub
 * @param {boolean} mayAsk Whether the hub may be contacted.
 * @param {string} run What the button starts.
 */
async function describeCost({ loaded, sendsOut }, hub, mayAsk, run) {
  const files = [...new Map(loaded.map((lane) => [lane.file ?? lane.model.toLowerCase(), lane])).values()];
  const sizes = await Promise.all(files.map(({ model, bytes }) => bytes ?? (mayAsk ? sizeOnHub(model, hub) : NaN)));
  const megabytes = sizes.reduce((sum, size) => sum + size, 0) / 1e6;
  const size = Number.isNaN(megabytes) ? 'a model of unknown size' : `${megabytes.toFixed(megabytes < 10 ? 1 : 0)} MB`;
  const download = loaded.length ? `The first ${run} downloads ${size}, which stays on your device. ` : '';
  return download + (sendsOut ? 'A remote lane sends the prompt out, once you allow it.' : 'The prompt goes nowhere.');
}

/**
 * Says what a first run downloads, and where the prompt goes.
 * @param {URLSearchParams} parameters
 * @param {boolean} mayAsk
 */
export function costLine(parameters, mayAsk, run = 'race') {
  const [lanes, line] = [readLanes(parameters), element('span', { class: 'hint' })];
  const hub = parameters.get('hub')?.trim().replace(/\/$/, '') || 'https://huggingface.co';
  if (lanes) describeCost(lanes, hub, mayAsk, run).then((text) => line.append(text));
  return line;
}

/**
 * @param {URLSearchParams} parameters Such as `readLanes` accepts.
 * @param {{ replay?: HTMLElement, mayAsk: boolean, onRun: () => void }} options
 */
export function poster(parameters, { replay, mayAsk, onRun }) {
  const lanes = readLanes(parameters) ?? { local: [], remote: 0 };
  const isOneModel = new Set(lanes.local.map(({ model }) => model)).size === 1;
  const names = lanes.local.map(
    ({ model, precision, strategy }) => (isOneModel ? '' : `${model} `) + precision + strategy.replaceAll(';', ' '),
  );
  const tag = (/** @type {string} */ name, /** @type {number} */ lane) =>
    element('span', { class: `tag lane-${lane}` }, name);
  const tags = [...names, ...Array(lanes.remote).fill('remote')].map(tag);
  const introduction = () => [
    element('p', { class: 'doing' }, 'What does fast cost', isOneModel ? ` ${lanes.local[0].model}?` : '?'),
    element('p', { class: 'chips' }, ...tags),
    element('p', { class: 'given', dir: 'auto' }, parameters.get('prompt') ?? ''),
  ];
  const offer = element(
    'p',
    { class: 'offer' },
    button('Run on my device', onRun, 'primary'),
    costLine(parameters, mayAsk),
  );
  return element('div', { class: 'poster', part: 'poster' }, ...(replay ? [replay] : introduction()), offer);
}
