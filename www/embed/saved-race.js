// A race as a file, and in the history: stored format version 1.

import { fetchSaved, having, isAmount, isText, listOf, orNull, parseSaved, readSaved } from './saved-file.js';

export { provenance } from './saved-file.js';

/** @typedef {import('../photofinish-page.js').RaceRecord} RaceRecord */
/** @typedef {RaceRecord & { format: string, version: number, recordedAt: string, device: string }} SavedRace */

const FORMAT = 'photofinish-race';
const VERSION = 1;

export function describeDevice() {
  const { userAgent, hardwareConcurrency } = navigator;
  const browser = ['Edg', 'Firefox', 'Chrome', 'Version']
    .map((name) => new RegExp(`(${name})/(\\d+)`).exec(userAgent))
    .find(Boolean);
  const name = browser ? `${{ Edg: 'Edge', Version: 'Safari' }[browser[1]] ?? browser[1]} ${browser[2]}` : 'a browser';
  const system = ['Android', 'iPhone', 'iPad', 'Windows', 'Mac', 'Linux'].find((word) => userAgent.includes(word));
  return `${name} on ${system ?? 'an unknown system'} with ${hardwareConcurrency} core${hardwareConcurrency === 1 ? '' : 's'}`;
}

/**
 * @param {RaceRecord} record
 * @returns {SavedRace}
 */
export function stamp(record) {
  return {
    format: FORMAT,
    version: VERSION,
    recordedAt: new Date().toISOString(),
    device: describeDevice(),
    ...record,
  };
}

/** @type {import('./saved-file.js').Kind} */
const RACE = {
  format: FORMAT,
  version: VERSION,
  noun: 'saved race',
  verb: 'replayed',
  source: '“Save race”',
  // Four lanes of 8,192 tokens take under 5 MB, also when indented.
  maxBytes: 20_000_000,
  fields: {
    given: isText,
    verdict: listOf(isText),
    headlines: (value) => value === undefined || listOf(orNull(isText))(value),
    clocks: (value) => value === undefined || orNull(isText)(value),
    notes: (value) => value === undefined || isText(value),
    distance: (value) => isAmount(value) && value >= 1,
    lanes: listOf(
      having({
        name: isText,
        runsOn: isText,
        parting: orNull(isAmount),
        tokens: listOf(having({ text: isText, atMs: isAmount })),
      }),
    ),
    report: having({
      prompt: isText,
      lanes: listOf(
        having({
          model: isText,
          ttftMs: isAmount,
          decodeTokensPerS: orNull(isAmount),
          messagesPerS: (rate) => rate === undefined || isAmount(rate),
        }),
      ),
    }),
  },
  misfit: ({ lanes: { length }, report }) =>
    (length < 2 || length > 4 || length !== report.lanes.length) && 'a lane is missing, or there are too many',
};

/** @type {(json: string, name: string) => SavedRace} */
export const parseRace = (json, name) => parseSaved(RACE, json, name);

/** @type {(file: Blob, name: string) => Promise<SavedRace>} */
export const readRace = (file, name) => readSaved(RACE, file, name);

/** @type {(address: string | URL) => Promise<SavedRace>} */
export const fetchRace = (address) => fetchSaved(RACE, address);

/**
 * The lane's model, and what it ran on.
 * @param {SavedRace} race
 * @param {number} lane
 */
export function setUpOf(race, lane) {
  return [race.report.lanes[lane].model, race.lanes[lane].runsOn].filter(Boolean).join(' · ');
}

/**
 * @param {SavedRace} race
 * @param {number} lane
 */
export function rateOf(race, lane) {
  const { messagesPerS, decodeTokensPerS } = race.report.lanes[lane];
  const rate = messagesPerS ?? decodeTokensPerS;
  return rate === null ? '–' : rate.toFixed(rate >= 99.95 ? 0 : 1);
}

/**
 * @param {SavedRace} race
 * @param {number} lane
 */
export function unitOf(race, lane) {
  return race.report.lanes[lane].messagesPerS === undefined ? 'tokens/s' : 'messages/s';
}

/**
 * Its models, and the start of its verdict.
 * @param {SavedRace} race
 */
export function summaryOf({ report, headlines, verdict }) {
  const models = new Set(report.lanes.map(({ model }) => model));
  return `${[...models].join(', ')} · ${headlines?.[0] ?? verdict[0] ?? ''}`;
}
