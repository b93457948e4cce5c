// The lanes that an estimate starts from: those of the visitor's last race, or the same timed anew.

/** @import { RaceReport } from '../embed.js' */
/** @import { Setup, Steps } from './lab.d.ts' */
/** @typedef {{ name: string, ttftMs: number, rate: number, bytes: number, bandwidth?: number }} TimedLane */
/** @typedef {{ lanes: TimedLane[], origin: string }} Timed */

const ROUNDS = 3;

/** Those that decoded plainly on this device, and were fairly timed. A stored report has been checked only as far as a replay needs. */
export function plainLanes(/** @type {RaceReport | undefined} */ report) {
  return (report?.fairlyTimed ? report.lanes : []).filter(
    (lane) => !lane.strategy && Number(lane.weightBytes) > 0 && Number(lane.decodeTokensPerS) > 0,
  );
}

/**
 * @param {string} _model
 * @param {RaceReport} [last]
 * @returns {[string, string][]}
 */
export function lastChoice(_model, last) {
  const lanes = plainLanes(last).map(({ model, precision, backend }) => `${model}:${precision}@${backend}`);
  return [['', lanes.length > 1 ? lanes.join(' ') : 'int8 f32']];
}

/**
 * @param {RaceReport} [last]
 * @returns {Timed}
 */
export function fromRace(last) {
  const lanes = plainLanes(last).map(({ model, precision, ttftMs, decodeTokensPerS, weightBytes }) => ({
    name: `${model} ${precision}`,
    ttftMs,
    rate: Number(decodeTokensPerS),
    bytes: Number(weightBytes),
  }));
  return { lanes, origin: 'From your last race' };
}

/**
 * Times each lane alone, and how fast its weights can be read, in turns. Each figure is a median.
 * @param {Timed} timed
 * @param {Setup} setup
 * @returns {Steps}
 */
export function* timeLanes(timed, { lanes, advance }) {
  if (lanes.some(({ request }) => request.strategy !== 'plain'))
    throw new Error('This lab times plain lanes, such as int8 f32. Change them under Options.');
  /** @type {Omit<TimedLane, 'name'>[][]} */
  const runs = lanes.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [lane, { request }] of lanes.entries()) {
      advance(round * lanes.length + lane, ROUNDS * lanes.length);
      const { bytes, tokensPerS } = yield { lane, request: 'probe' };
      const { timing } = yield { lane, request: { time: { ...request, maxTokens: Math.max(16, request.maxTokens) } } };
      runs[lane].push({ ttftMs: timing.ttftMs, rate: timing.decodeTokensPerS, bytes, bandwidth: bytes * tokensPerS });
    }
    timed.origin = 'Measured just now';
    timed.lanes = lanes.map(({ model, precision }, lane) => {
      const median = (/** @type {keyof (typeof runs)[0][0]} */ name) =>
        runs[lane].map((run) => run[name] ?? 0).sort((a, b) => a - b)[round >> 1];
      return {
        name: `${model} ${precision}`,
        ttftMs: median('ttftMs'),
        rate: median('rate'),
        bytes: median('bytes'),
        bandwidth: median('bandwidth'),
      };
    });
  }
}
