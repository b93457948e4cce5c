// Makes a static site of dist/ and quantized models. scripts/site builds what it needs first.

import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  createReadStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';

import { COMMAND, DIST, ROOT } from './builds.js';
import { defaultModel, precisions as knownPrecisions } from './catalog.js';
import { replaceEach } from './edits.js';

const USAGE = 'Usage: scripts/site [--model MODEL …] [--precision P …] [--part-mb N] [--out FOLDER]';
const PRECISIONS = knownPrecisions();
const NO_RELEASE = "{ folder: '', files: [''] }";
const APP_PAGES = ['index.html', 'frame.html', 'labs.html'];
/** It loads embed.js as anyone's page does, so it names no release. */
const EXAMPLE = 'example.html';
const PAGES = [...APP_PAGES, EXAMPLE];

/**
 * @param {string} path
 * @param {string | Buffer} content
 */
function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/**
 * Quantizes a model, and cuts the file into parts.
 * @param {string} source
 * @param {string} precision
 * @param {{ out: string, scratch: string, partBytes: number }} places
 */
async function host(source, precision, { out, scratch, partBytes }) {
  const whole = join(scratch, 'model.gguf');
  const { status, error } = spawnSync(
    COMMAND,
    ['quantize', '--model', source, '--precision', precision, '--out', whole],
    { stdio: 'inherit' },
  );
  if (status !== 0) throw error ?? new Error(`${source} could not be quantized, so the site's pages are as they were.`);
  const hash = createHash('sha256');
  const bytes = statSync(whole).size;
  for await (const chunk of createReadStream(whole)) hash.update(chunk);
  const sha256 = hash.digest('hex');
  // A path or a URL can be private, so only its last part names the model.
  const model =
    existsSync(source) || source.includes('://') ? basename(resolve(source.split('?')[0]), '.gguf') : source;
  const name = `${basename(model).replace(/[^\w.-]/g, '-')}-${precision}.gguf`;
  const path = `models/${sha256.slice(0, 16)}/${name}`;
  let parts = 0;
  for await (const part of createReadStream(whole, { highWaterMark: partBytes }))
    write(join(out, `${path}.part${parts++}`), part);
  return { model, precision, name, path: `../../../${path}`, parts, bytes, sha256 };
}

/**
 * The code goes into a folder that is named after its content. Earlier ones stay, for pages that still name them.
 * @param {string} out
 * @param {unknown[]} hosted
 */
function writeRelease(out, hosted) {
  const names = readdirSync(DIST, { recursive: true, encoding: 'utf8' })
    .filter((name) => statSync(join(DIST, name)).isFile())
    .sort();
  /** @type {Map<string, string | Buffer>} */
  const code = new Map(names.map((name) => [name, readFileSync(join(DIST, name))]));
  const listing = 'embed/hosted.js';
  code.set(listing, replaceEach(`${code.get(listing)}`, 'HOSTED = []', `HOSTED = ${JSON.stringify(hosted)}`, listing));
  const hash = createHash('sha256');
  for (const [name, content] of code) hash.update(name).update(content);
  const folder = `release/${hash.digest('hex').slice(0, 16)}/`;

  const pages = [
    ...APP_PAGES.map((name) => [name, replaceEach(`${code.get(name)}`, '="./', `="./${folder}`, name)]),
    [EXAMPLE, `${code.get(EXAMPLE)}`],
  ];
  for (const name of [...PAGES, 'offline.js']) code.delete(name);
  for (const [name, content] of code) write(join(out, folder, name), content);
  const files = ['', ...PAGES.slice(1), 'embed.js', 'api.js', ...[...code.keys()].map((name) => folder + name)];
  const own = (/** @type {string} */ name) => readFileSync(join(ROOT, 'www', name));
  for (const [name, content] of [
    ...pages,
    ...['embed.js', 'api.js'].map((name) => [name, `export * from './${folder}${name}';\n`]),
    ['_headers', `${own('_headers')}`],
    ['offline.js', replaceEach(`${own('offline.js')}`, NO_RELEASE, JSON.stringify({ folder, files }), 'offline.js')],
  ]) {
    write(join(out, name), content);
  }
}

async function main() {
  const { values } = parseArgs({
    options: {
      model: { type: 'string', multiple: true, default: [defaultModel()] },
      precision: { type: 'string', multiple: true, default: ['int8', 'f32'] },
      'part-mb': { type: 'string', default: '20' },
      out: { type: 'string', default: 'site' },
      help: { type: 'boolean' },
    },
  });
  if (values.help) return console.log(USAGE);
  const out = values.out;
  const partBytes = Math.round(Number(values['part-mb']) * 1e6);
  const precisions = [...new Set(values.precision.flatMap((list) => list.split(',')))];
  if (!precisions.every((name) => PRECISIONS.includes(name)))
    throw new Error(`--precision is one of ${PRECISIONS.join(', ')}.`);
  if (!(partBytes >= 1e5 && partBytes <= 1e9)) throw new Error('--part-mb is a number from 0.1 to 1000.');
  if (existsSync(join(out, 'index.html')) && !existsSync(join(out, 'offline.js'))) {
    throw new Error(`${out} holds another site. Give --out a folder of its own.`);
  }

  const scratch = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const hosted = [];
  try {
    for (const model of values.model)
      for (const precision of precisions) hosted.push(await host(model, precision, { out, scratch, partBytes }));
  } finally {
    rmSync(scratch, { recursive: true });
  }
  writeRelease(out, hosted);
  console.log(
    `The site is in ${out}, with ${(hosted.reduce((sum, { bytes }) => sum + bytes, 0) / 1e6).toFixed(0)} MB of models.`,
  );
}

main().catch((error) => {
  console.error(`error: ${error.message}\n${USAGE}`);
  process.exitCode = 1;
});
