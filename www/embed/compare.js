// `compare`: the lens's figures for a script. Both precisions share one worker, which ends with the call.

import { withLoader } from './loading.js';
import { LANE_OPTIONS, laneParameters, warnOfUnknown, wholeNumber } from './options.js';

const OWN_OPTIONS = ['fast', 'text', 'reference', 'window', 'unscored', 'experts'];

/** @type {typeof import('../embed.js').compare} */
export async function compare(options) {
  warnOfUnknown('compare', Object(options), [...LANE_OPTIONS, ...OWN_OPTIONS]);
  const { model, fast, text, reference = model, window = 256, unscored = 0, backend = 'cpu' } = options ?? {};
  if (typeof text !== 'string') throw new TypeError('The text must be a string, as in compare({ text: "Once upon" }).');
  const { hub, token, threads, kv, experts } = options;
  const plan = {
    // As the command reads a file.
    text: text.replace(/\r\n?/g, '\n'),
    window: wholeNumber('The window', window, 2),
    unscored: wholeNumber('Unscored', unscored, 0),
    experts: experts === undefined ? undefined : wholeNumber('Experts', experts, 1),
  };
  const fastLane = laneParameters({ model, precision: fast, backend, hub, token, threads, kv });
  const referenceLane = laneParameters({ model: reference, precision: 'f32', hub, token });
  const json = await withLoader(fastLane, options, (loader) => loader.compare(referenceLane, plan));
  const camelCased = (/** @type {[string, unknown]} */ [name, value]) => [
    name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    value,
  ];
  return JSON.parse(json, (_, value) =>
    value instanceof Object ? Object.fromEntries(Object.entries(value).map(camelCased)) : value,
  );
}
