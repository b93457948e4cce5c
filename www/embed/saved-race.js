// A race as a file, and in the history: stored format version 1.

/** @typedef {import('../photofinish-page.js').RaceRecord} RaceRecord */
/** @typedef {RaceRecord & { format: string, version: number, recordedAt: string, device: string }} SavedRace */

const FORMAT = 'photofinish-race';
const VERSION = 1;
/** Four lanes of 8,192 tokens take under 5 MB, also when indented. */
const MAX_BYTES = 20_000_000;

function describeDevice() {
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

/** @typedef {(value: any) => boolean} Check */
/** @type {Check} */
const isText = (value) => typeof value === 'string';
/** @type {Check} */
const isAmount = (value) => Number.isFinite(value) && value >= 0;
/** @type {(check: Check) => Check} */
const orNull = (check) => (value) => value === null || check(value);
/** @type {(check: Check) => Check} */
const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
/** @type {(checks: Record<string, Check>) => Check} */
const having = (checks) => (value) => Object.entries(checks).every(([name, check]) => check(value?.[name]));

/** @type {Record<string, Check>} */
const FIELDS = {
  recordedAt: (value) => isText(value) && !Number.isNaN(Date.parse(value)),
  device: isText,
  parameters: listOf((pair) => listOf(isText)(pair) && pair.length === 2),
  given: isText,
  verdict: listOf(isText),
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
    lanes: listOf(having({ model: isText, ttftMs: isAmount, decodeTokensPerS: orNull(isAmount) })),
  }),
};

/**
 * @param {string} json
 * @param {string} name What a message calls it.
 * @returns {SavedRace}
 */
export function parseRace(json, name) {
  const refusal = (/** @type {string} */ cause) =>
    new Error(`${name} cannot be replayed: ${cause}. Use a file from “Save race”.`);
  let race;
  try {
    race = JSON.parse(json);
  } catch {
    throw refusal('it is not JSON, or it is cut short');
  }
  if (race?.format !== FORMAT) throw refusal('it is not a saved race');
  if (race.version > VERSION)
    throw new Error(`${name} is in format version ${race.version}. Open it in a newer Photofinish.`);
  const damaged =
    race.version === VERSION ? Object.keys(FIELDS).find((field) => !FIELDS[field](race[field])) : 'version';
  if (damaged) throw refusal(`its “${damaged}” field is damaged`);
  const count = race.lanes.length;
  if (count < 2 || count > 4 || count !== race.report.lanes.length)
    throw refusal('a lane is missing, or there are too many');
  return race;
}

/** @param {string} name */
const tooLarge = (name) =>
  new Error(`${name} is over ${MAX_BYTES / 1e6} MB, so it is not a saved race. Use a file from “Save race”.`);

/**
 * @param {Blob} file
 * @param {string} name
 */
export async function readRace(file, name) {
  if (file.size > MAX_BYTES) throw tooLarge(name);
  // Unlike `file.text()`, it goes by a byte-order mark. Windows PowerShell writes UTF-16.
  const reader = new FileReader();
  // A slice has no type, so no charset that a server has guessed counts.
  reader.readAsText(file.slice());
  await new Promise((resolve) => (reader.onloadend = resolve));
  if (reader.error) throw new Error(`${name} cannot be read. Choose it again.`);
  return parseRace(`${reader.result}`, name);
}

/** @param {string | URL} address */
export async function fetchRace(address) {
  const reply = await fetch(address, { referrerPolicy: 'no-referrer' }).catch(() => {
    throw new Error(
      `Could not reach ${address}. Check the address. On another origin, it must come with CORS headers.`,
    );
  });
  if (!reply.ok) throw new Error(`${address} answered with HTTP ${reply.status}. Check the address of the saved race.`);
  if (Number(reply.headers.get('content-length')) > MAX_BYTES) {
    await reply.body?.cancel();
    throw tooLarge(`${address}`);
  }
  return readRace(await reply.blob(), `${address}`);
}

/** @param {SavedRace} race */
export function provenance({ device, recordedAt }) {
  return `Recorded in ${device}, ${new Date(recordedAt).toLocaleDateString('en-GB', { dateStyle: 'medium' })}`;
}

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
  const rate = race.report.lanes[lane].decodeTokensPerS;
  return rate === null ? '–' : rate.toFixed(rate >= 99.95 ? 0 : 1);
}
