// Reads a file that Photofinish has saved as JSON, and names what is wrong with one.

/** @typedef {(value: any) => boolean} Check */
/**
 * @typedef {object} Kind
 * @property {string} format
 * @property {number} version
 * @property {string} noun Such as “saved race”.
 * @property {string} verb What cannot be done with a bad one.
 * @property {string} source Where a good one comes from.
 * @property {number} maxBytes
 * @property {Record<string, Check>} fields
 * @property {(file: any) => string | false} misfit What is wrong between its fields.
 */

/** @type {Check} */
export const isText = (value) => typeof value === 'string';
/** @type {Check} */
export const isAmount = (value) => Number.isFinite(value) && value >= 0;
/** @type {(check: Check) => Check} */
export const orNull = (check) => (value) => value === null || check(value);
/** @type {(check: Check) => Check} */
export const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
/** @type {(checks: Record<string, Check>) => Check} */
export const having = (checks) => (value) => Object.entries(checks).every(([name, check]) => check(value?.[name]));

/** @type {Record<string, Check>} Those of every kind. */
const STAMP = {
  recordedAt: (value) => isText(value) && !Number.isNaN(Date.parse(value)),
  device: isText,
  parameters: listOf((pair) => listOf(isText)(pair) && pair.length === 2),
};

/**
 * @param {Kind} kind
 * @param {string} json
 * @param {string} name What a message calls it.
 */
export function parseSaved({ format, version, noun, verb, source, fields, misfit }, json, name) {
  const refusal = (/** @type {string} */ cause) =>
    new Error(`${name} cannot be ${verb}: ${cause}. Use a file from ${source}.`);
  let file;
  try {
    file = JSON.parse(json);
  } catch {
    throw refusal('it is not JSON, or it is cut short');
  }
  if (file?.format !== format) throw refusal(`it is not a ${noun}`);
  if (file.version > version)
    throw new Error(`${name} is in format version ${file.version}. Open it in a newer Photofinish.`);
  const damaged =
    file.version === version
      ? Object.entries({ ...STAMP, ...fields }).find(([field, check]) => !check(file[field]))?.[0]
      : 'version';
  const cause = damaged ? `its “${damaged}” field is damaged` : misfit(file);
  if (cause) throw refusal(cause);
  return file;
}

/**
 * @param {Kind} kind
 * @param {string} name
 */
const tooLarge = ({ maxBytes, noun, source }, name) =>
  new Error(`${name} is over ${maxBytes / 1e6} MB, so it is not a ${noun}. Use a file from ${source}.`);

/**
 * @param {Kind} kind
 * @param {Blob} file
 * @param {string} name
 */
export async function readSaved(kind, file, name) {
  if (file.size > kind.maxBytes) throw tooLarge(kind, name);
  // Unlike `file.text()`, it goes by a byte-order mark. Windows PowerShell writes UTF-16.
  const reader = new FileReader();
  // A slice has no type, so no charset that a server has guessed counts.
  reader.readAsText(file.slice());
  await new Promise((resolve) => (reader.onloadend = resolve));
  if (reader.error) throw new Error(`${name} cannot be read. Choose it again.`);
  return parseSaved(kind, `${reader.result}`, name);
}

/**
 * @param {Kind} kind
 * @param {string | URL} address
 */
export async function fetchSaved(kind, address) {
  const reply = await fetch(address, { referrerPolicy: 'no-referrer' }).catch(() => {
    throw new Error(
      `Could not reach ${address}. Check the address. On another origin, it must come with CORS headers.`,
    );
  });
  if (!reply.ok)
    throw new Error(`${address} answered with HTTP ${reply.status}. Check the address of the ${kind.noun}.`);
  if (Number(reply.headers.get('content-length')) > kind.maxBytes) {
    await reply.body?.cancel();
    throw tooLarge(kind, `${address}`);
  }
  return readSaved(kind, await reply.blob(), `${address}`);
}

/** @param {{ device: string, recordedAt: string }} file */
export function provenance({ device, recordedAt }) {
  return `Recorded in ${device}, ${new Date(recordedAt).toLocaleDateString('en-GB', { dateStyle: 'medium' })}`;
}
