// Reads a widget's attributes without WebAssembly, for its poster. So it repeats a little of src/form/link.rs, and a
// test holds the two together.

import { CHAT_MODEL, DEFAULT_MODEL, MODELS, PRECISIONS } from '../generated/catalog.js';
import { HOSTED } from './hosted.js';

export const entryOf = (/** @type {string} */ model) => MODELS.find(({ id }) => id === model.toLowerCase());
const LANE = new RegExp(`^(?:([^;]+):)?(${PRECISIONS.join('|')})(?:@(?:auto|cpu|gpu|burn))?(;.*)?$`, 'i');

const PRESETS = new Map([
  ['int8', 'int8 f32'],
  ['teacher', `${DEFAULT_MODEL}:f32 ${entryOf(DEFAULT_MODEL)?.larger}:f32`],
  ['ladder', 'mxfp4 int4 int8 f32'],
  ['backends', 'int8@gpu int8@cpu'],
  ['kernels', 'f32@gpu f32@burn'],
]);

/** What is surely right. The widget itself judges anything else. */
const SOUND = {
  backend: /^(auto|cpu|gpu|burn)$/i,
  hub: /^(https?:\/\/\w|[./])/,
  turns: /^\[(\s*"([^"\\]|\\.)*"\s*,?)*\s*\]$/,
  'max-tokens': /^[1-9]\d{0,8}$/,
  temperature: /^\d?\d([.,]\d+)?$/,
  'top-k': /^\d{1,9}$/,
  'top-p': /^(1(\.0*)?|0?[.,]0*[1-9]\d*)$/,
  'repetition-penalty': /^[1-9]([.,]\d\d?)?$/,
  seed: /^\d{1,9}$/,
};
const SHORTCUT = /;(screen=(on|off)|kv=(f32|b?f16|int16|int8))(?=;|$)/g;
const COUNT = '([2-9]|1[0-6])';
const STRATEGY = new RegExp(
  `^(;(draft=[^;]+|planner=[^;]+|experts=[1-8]|passes=[1-9]\\d?(;order=(random|confidence))?|batch=(1|${COUNT})|best-of=${COUNT}(;(judge|checker)=[^;]+)?|refine=[1-8](;drafts=${COUNT}|;workspace=[1-9]\\d?)*|route=[^;]+(;per=(token|request)|;threshold=(1|0(\\.\\d+)?))*))?$`,
);

export const PARAMETERS = [
  'model',
  'prompt',
  'preset',
  'lanes',
  'reference',
  'chat',
  'system',
  'thinking',
  'stop',
  'choices',
  'schema',
  ...Object.keys(SOUND),
];

/** @param {string | null} flag */
export const isOn = (flag) => flag !== null && !/^\s*(false|0|no|off)\s*$/i.test(flag);

/** @param {URLSearchParams} parameters */
export const modelOf = (parameters) =>
  parameters.get('model')?.trim() || (HOSTED[0]?.model ?? (isOn(parameters.get('chat')) ? CHAT_MODEL : DEFAULT_MODEL));

/**
 * The lanes on this device, the models that they load, and how many lanes and partners are remote.
 * There are none if a parameter may be wrong, or has no effect.
 * @param {URLSearchParams} parameters
 */
export function readLanes(parameters, unread = ['set', 'inputs'], fewest = 2) {
  const given = (/** @type {string} */ name) => parameters.get(name)?.trim() ?? '';
  const all = (given('lanes') || PRESETS.get(given('preset').toLowerCase() || 'int8'))?.match(/[^\s,]+/g) ?? [];
  const isLocal = (/** @type {string} */ lane) => !/^([^;]*:)?remote@/.test(lane);
  const read = (/** @type {string} */ lane, shared = modelOf(parameters)) => {
    const [, model = shared, precision = '', strategy = ''] = LANE.exec(lane) ?? [];
    const hosted = given('hub') ? [] : HOSTED.filter((file) => file.model.toLowerCase() === model.toLowerCase());
    const file =
      hosted.find((one) => one.precision === precision.toLowerCase()) ?? hosted.find((one) => one.precision === 'f32');
    const partner = /;(?:draft(?!=lookup)|judge|route|planner)=([^;]+)/.exec(strategy)?.[1];
    return { model, precision, strategy, partner, pin: file ?? entryOf(model) };
  };
  const local = all.filter(isLocal).map((lane) => read(lane));
  const loaded = [
    ...local,
    ...local.flatMap(({ partner, model }) => (partner && isLocal(partner) ? [read(partner, model)] : [])),
  ];
  const overridden = [
    ...(given('lanes') ? ['preset'] : []),
    ...(parameters.has('lab') ? ['stop', 'choices', 'schema', 'report'] : []),
    ...(parameters.has('chat') ? [] : ['system', 'thinking', 'turns']),
  ];
  const isSound =
    all.length >= fewest &&
    all.length <= (fewest > 1 ? 4 : 1) &&
    loaded.every(({ precision, strategy }) => precision && STRATEGY.test(strategy.replace(SHORTCUT, ''))) &&
    ['', ...all.map((_, lane) => `${lane + 1}`)].includes(given('reference')) &&
    Object.entries(SOUND).every(([name, form]) => !given(name) || form.test(given(name))) &&
    ![...unread, ...overridden].some((name) => parameters.has(name));
  if (!isSound) return undefined;
  return {
    local,
    loaded,
    remote: all.length - local.length,
    sendsOut: all.some((lane) => lane.includes('remote@')),
    haveAddresses: loaded.every(({ model, pin }) => pin || model.includes('/')),
  };
}
