// `compare`: the lens's figures for a script. Both precisions share one worker, which ends with the call.

import { connect } from './connect.js';
import { LANE_OPTIONS, laneParameters, warnOfUnknown, wholeNumber } from './options.js';
import { planner } from './planner.js';

const OWN_OPTIONS = ['fast', 'text', 'reference', 'window', 'unscored', 'experts'];

/** @type {typeof import('../embed.js').compare} */
export async function compare(options) {
  warnOfUnknown('compare', Object(options), [...LANE_OPTIONS, ...OWN_OPTIONS]);
  const { model, fast, text, reference = model, window = 256, unscored = 0, backend = 'cpu' } = options ?? {};
  if (typeof text !== 'string') throw new TypeError('The text must be a string, as in compare({ text: "Once upon" }).');
  const { hub, token, threads, experts, signal } = options;
  const request = {
    // As the command reads a file.
    compare: {
      text: text.replace(/\r\n?/g, '\n'),
      window: wholeNumber('The window', window, 2),
      unscored: wholeNumber('Unscored', unscored, 0),
      experts: experts === undefined ? undefined : wholeNumber('Experts', experts, 1),
    },
  };
  const { planLane } = await planner();
  const setup = await planLane(laneParameters({ model, precision: fast, backend, hub, token, threads }));
  const { source } = await planLane(laneParameters({ model: reference, precision: 'f32', backend: 'cpu', hub, token }));
  const partner = { local: { model: source, precision: 'f32' } };
  const lane = await connect({ ...setup, trial: null, partner, check: request }, options);
  const json = await lane.ending(signal, () => lane.ask(request));
  lane.end(new Error('The comparison has ended.'));
  const camelCased = (/** @type {[string, unknown]} */ [name, value]) => [
    name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    value,
  ];
  return JSON.parse(json, (_, value) =>
    value instanceof Object ? Object.fromEntries(Object.entries(value).map(camelCased)) : value,
  );
}
