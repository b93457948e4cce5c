// One queue of requests, served in batches of each width, continuous and static.

import { element } from '../embed/dom.js';
import { QUESTIONS, TEXTS, asking, strategyOf } from './asking.js';
import { plot, shape, table } from './drawing.js';
import { amount, decodeRate, duration, mean, pace, sum } from './figures.js';

/** @import { Lab } from './lab.d.ts' */
/** @typedef {{ width: number, isContinuous: boolean }} Mode */
/** @typedef {Mode & { each: number, total: number, waitMs: number }} Point */
/** @typedef {{ points: Point[], mode?: Mode, spans: { firstMs: number, lastMs: number }[] }} State */

const REQUESTS = 32;
/** Each request's length, as a share of Max tokens. */
const LENGTHS = [1, 0.25, 0.75, 0.5, 0.375, 1, 0.5];

const nameOf = (/** @type {Mode} */ { width, isContinuous }) =>
  width === 1 ? 'One at a time' : `${width}, ${isContinuous ? 'continuous' : 'static'}`;

/** A row for each request: it waits, and then writes. */
function timeline(/** @type {State} */ { mode, spans, points }) {
  const end = Math.max(1, ...spans.filter(Boolean).map(({ lastMs }) => lastMs));
  const [at, row] = [(/** @type {number} */ ms) => `${(100 * ms) / end}%`, 100 / REQUESTS];
  const rows = spans.flatMap(({ firstMs, lastMs }, index) => [
    shape('rect', {
      x: at(firstMs),
      width: at(Math.max(lastMs - firstMs, end / 300)),
      y: `${index * row}%`,
      height: `${row * 0.7}%`,
    }),
  ]);
  const caption = mode
    ? `${nameOf(mode)}: each bar is a request while it writes, over ${duration(end)}`
    : `Each of ${REQUESTS} requests will be a bar here`;
  const picture = shape(
    'svg',
    {
      class: `lane-${Number(points.length > 0 && !mode?.isContinuous)}`,
      role: 'img',
      'aria-label': 'When each request writes',
    },
    ...rows,
  );
  return element('figure', { class: 'timeline' }, element('figcaption', {}, caption), picture);
}

/** @param {Point[]} points */
function verdict([alone, ...others]) {
  const best = others.filter(({ isContinuous }) => isContinuous).sort((one, other) => other.total - one.total)[0];
  if (!best) return alone ? `One at a time, a user gets ${amount(alone.each)} tokens/s.` : '';
  if (best.total < 1.05 * alone.total)
    return `Batching gains nothing here: at its best, ${best.width} wide, it served the queue ${pace(best.total / alone.total)} one at a time.`;
  return `Served alone, a user’s tokens come ${pace(alone.each / best.each)} in a batch of ${best.width}, and each costs ${(best.total / alone.total).toFixed(1)}× as much of the device.`;
}

/** @type {Lab<State>} */
export default {
  question: 'Why is the same model faster, and dearer, with fewer users?',
  action: 'Serve the queue',
  method:
    `${REQUESTS} requests of different lengths arrive at once, and share each pass through the weights. A continuous batch refills a free place at the next step, ` +
    'and a static one waits for its slowest request. The wait is until the first token. The cost is an estimate: the measured throughput, at an assumed $1 for an hour of this device.',
  choices: () => [
    ['f32', 'f32;batch=16'],
    ['int8', 'int8;batch=16'],
  ],
  settings: () => ({ 'max-tokens': '32' }),
  start: () => ({ points: [], spans: [] }),

  *run(state, { lanes: [lane], parameters, advance }) {
    const widest = strategyOf(lane, ['batch', 'plain'], 'f32;batch=16') ?? 16;
    const own = parameters.get('prompt');
    const prompts = own ? [own] : lane.request.prompt.chat ? QUESTIONS : TEXTS;
    const requests = Array.from({ length: REQUESTS }, (_, index) => ({
      ...asking(lane.request, prompts[index % prompts.length]),
      maxTokens: Math.ceil(lane.request.maxTokens * LENGTHS[index % LENGTHS.length]),
      sampling: { ...lane.request.sampling, seed: (lane.request.sampling.seed + index) >>> 0 },
    }));
    const widths = [...[1, 2, 4, 8].filter((width) => width < widest), widest];
    const modes = widths.flatMap((width) =>
      (width === 1 ? [true] : [false, true]).map((isContinuous) => ({ width, isContinuous })),
    );
    for (const [index, mode] of modes.entries()) {
      advance(index, modes.length);
      [state.mode, state.spans] = [mode, []];
      const hear = (
        /** @type {{ stepped: { atMs: number, requests: number[] } }} */ { stepped: { atMs, requests } },
      ) => {
        for (const request of requests)
          state.spans[request] = { firstMs: state.spans[request]?.firstMs ?? atMs, lastMs: atMs };
      };
      /** @type {{ ids: number[], firstMs: number, lastMs: number }[]} */
      const served = yield { lane: 0, request: { serve: { requests, ...mode } }, hear };
      const total = (1000 * sum(served, ({ ids }) => ids.length)) / Math.max(...served.map(({ lastMs }) => lastMs));
      state.points.push({ ...mode, each: decodeRate(served), total, waitMs: mean(served, ({ firstMs }) => firstMs) });
    }
  },

  draw(state) {
    const series = [true, false].map((isContinuous) => ({
      name: isContinuous ? 'Continuous' : 'Static',
      isDashed: !isContinuous,
      points: state.points
        .filter((point) => point.width === 1 || point.isContinuous === isContinuous)
        .map(({ total, each, width }) => ({ x: total, y: each, label: `${width}` })),
    }));
    const rows = state.points.map((point) => [
      nameOf(point),
      amount(point.each),
      amount(point.total),
      duration(point.waitMs),
      `$${amount(1e6 / 3600 / point.total)}`,
    ]);
    const headings = ['Batch', 'Tokens/s for each user', 'Tokens/s in all', 'Mean wait', 'A million tokens, estimated'];
    return {
      verdict: verdict(state.points),
      picture: [
        element(
          'div',
          { class: 'pair' },
          timeline(state),
          plot({ x: 'Tokens/s in all', y: 'Tokens/s for each user' }, series),
        ),
        ...(rows.length ? [table('Each way to serve the queue', headings, rows)] : []),
      ],
    };
  },
};
