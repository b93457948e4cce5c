// The last races on this device. Each is a saved race under a key of its own, so that tabs cannot overwrite each other.

import { parseRace } from '../embed/saved-race.js';

const PREFIX = 'photofinish/v1/race/';
const KEPT = 20;

/** The newest comes first. */
function keys() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .sort()
    .reverse();
}

/**
 * It throws where storage is full or refused.
 * @param {import('../embed/saved-race.js').SavedRace} race
 */
export function remember(race) {
  localStorage.setItem(PREFIX + race.recordedAt, JSON.stringify(race));
  for (const key of keys().slice(KEPT)) localStorage.removeItem(key);
}

/** For the estimates in `src/labs`: each race's time and report. */
export function rememberedReports() {
  return remembered().map(({ race }) => [Date.parse(race.recordedAt), race.report]);
}

/** One that this release cannot read is left out, and left alone. */
export function remembered() {
  /** @param {string} key */
  const read = (key) => {
    try {
      return [{ race: parseRace(localStorage.getItem(key) ?? '', key), forget: () => localStorage.removeItem(key) }];
    } catch {
      return [];
    }
  };
  try {
    return keys().flatMap(read);
  } catch {
    return [];
  }
}
