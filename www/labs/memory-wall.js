// The limit that memory sets: on this device, and on other hardware.

import { element } from '../embed/dom.js';
import { bars, table } from './drawing.js';
import { WEIGHT_SHARE, capacity, onChips } from './estimates.js';
import { amount, bytes, count, percent } from './figures.js';
import { CHIPS, MODELS } from './hardware.js';
import { fromRace, lastChoice, timeLanes } from './timed-lanes.js';

/** @import { Timed, TimedLane } from './timed-lanes.js' */

const [EXAMPLE, SIZES] = MODELS[1];

/** @param {TimedLane} lane */
function standing({ name, rate, bytes: weights, bandwidth }) {
  const limit = bandwidth && bandwidth / weights;
  return {
    name,
    value: rate,
    limit,
    text: limit ? `${amount(rate)} tokens/s, limit ${amount(limit)}` : `${amount(rate)} tokens/s`,
  };
}

/**
 * @param {TimedLane | undefined} lane
 * @param {string} large What the large model needs.
 */
function verdict(lane, large) {
  if (!lane) return `${large}; measure this device to see where its own wall stands.`;
  const reads = bytes(lane.rate * lane.bytes);
  const here = lane.bandwidth
    ? `This device reads ${bytes(lane.bandwidth)}/s, and ${lane.name} decodes at ${percent((lane.rate * lane.bytes) / lane.bandwidth)} of what that allows`
    : `In your last race, ${lane.name} read ${reads}/s of weights`;
  return `${here}; ${large[0].toLowerCase()}${large.slice(1)}.`;
}

/** @type {import('./lab.d.ts').Lab<Timed>} */
export default {
  question: 'How fast could it go, if only memory held it back?',
  action: 'Measure this device',
  method:
    'A token reads every active weight once, so its limit is bandwidth ÷ bytes. This device’s bandwidth is measured by reading each lane’s weights with no arithmetic, and is the mark on its bar. ' +
    `The table is an estimate from the makers’ peak figures, and real systems stay well under it. Weights get ${percent(WEIGHT_SHARE)} of a chip’s memory. ` +
    'Chips take the layers in turn, so more of them make one user no faster. A mixture of experts must hold all its parameters, but reads only the active ones.',
  choices: lastChoice,
  settings: () => ({ 'max-tokens': '32' }),
  start: fromRace,
  run: timeLanes,
  examples: MODELS,
  inputs: () => [
    {
      name: 'total',
      label: 'Parameters, billions',
      value: SIZES.total,
      least: 0.001,
      most: 100_000,
      origin: `As in ${EXAMPLE}`,
    },
    {
      name: 'active',
      label: 'Active, billions',
      value: SIZES.active,
      least: 0.001,
      most: 100_000,
      origin: `As in ${EXAMPLE}`,
    },
    { name: 'bits', label: 'Bits for each', value: 16, least: 1, most: 32, origin: 'Assumed' },
  ],

  draw({ lanes, origin }, { total, active, bits }) {
    if (active > total)
      throw new Error(
        'A model cannot have more active parameters than it has in all. Lower the one, or raise the other.',
      );
    const model = { total: total * 1e9, active: active * 1e9, bits };
    const rows = CHIPS.map((chip) => {
      const { chips, rate } = onChips(chip, model);
      const source = element(
        'a',
        { href: chip.url, rel: 'noreferrer', target: '_blank', 'aria-label': `${chip.source} on ${chip.name}` },
        chip.source,
      );
      const memory = `${bytes(chip.memory)}${chip.isOnChip ? ' on the chip' : ''}`;
      const own = lanes.map((lane) => amount(chip.bandwidth / lane.bytes));
      return [
        chip.name,
        `${bytes(chip.bandwidth)}/s`,
        memory,
        source,
        ...own,
        `${amount(capacity(chip.memory, bits) / 1e9)}B`,
        chips.toLocaleString('en'),
        amount(rate),
      ];
    });
    const headings = [
      'Hardware',
      'Bandwidth',
      'Memory',
      'Source',
      ...lanes.map(({ name }) => `Tokens/s, ${name}`),
      `Holds, at ${bits} bits`,
      `Chips for ${total}B`,
      `Tokens/s, ${active}B active`,
    ];
    const wafer = CHIPS[CHIPS.length - 1];
    const { chips } = onChips(wafer, model);
    const large = `A model of ${total}B parameters at ${bits} bits ${chips === 1 ? 'fits in' : `needs ${count(chips, 'time')}`} the ${bytes(wafer.memory)} of on-chip memory of a ${wafer.name}`;
    return {
      verdict: verdict(lanes.at(-1), large),
      picture: [
        ...(lanes.length ? [element('p', { class: 'caption' }, origin), bars(lanes.map(standing))] : []),
        table('Estimated limits on other hardware', headings, rows),
      ],
    };
  },
};
