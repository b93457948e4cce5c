// Installs the peers and makes each one's model files, in a folder of the user's cache.

import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

import { ROOT, catalogEntry, photofinish, pull } from '../../tests/browser/rig/paths.js';

/** @typedef {ReturnType<typeof stockModel>} Model */

export const STOCK = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'photofinish/bench');

const PEERS = { '@wllama/wllama': '3.13.0', '@huggingface/transformers': '4.3.2' };

/** @param {string} path */
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/**
 * @param {string} program
 * @param {string[]} args
 */
function run(program, ...args) {
  execFileSync(program, args, { stdio: ['ignore', process.stderr, process.stderr] });
}

/** Returns a sentence with their versions. */
export function installPeers() {
  const isThere = (/** @type {[string, string]} */ [name, version]) => {
    const manifest = join(STOCK, 'node_modules', name, 'package.json');
    return existsSync(manifest) && readJson(manifest).version === version;
  };
  const specifiers = Object.entries(PEERS).map((peer) => peer.join('@'));
  mkdirSync(STOCK, { recursive: true });
  // Their install scripts fetch native programs, which a browser does not need.
  if (!Object.entries(PEERS).every(isThere))
    run('npm', 'install', '--prefix', STOCK, '--ignore-scripts', '--save-exact', ...specifiers);
  return `${specifiers.join(' and ')}.`;
}

/** Returns a Python that has what the ONNX scripts need. */
export function installPython() {
  const python = join(STOCK, 'python/bin/python');
  if (!existsSync(python)) run('python3', '-m', 'venv', join(STOCK, 'python'));
  run(python, '-m', 'pip', 'install', '--quiet', '--requirement', join(ROOT, 'bench/peers/requirements.txt'));
  return python;
}

/**
 * The hub has no ONNX files of these models that all three precisions could be taken from.
 * @param {string} folder
 * @param {string} out
 */
function exportOnnx(folder, out) {
  const [script, requirements] = ['export_onnx.py', 'requirements.txt'].map((name) => join(ROOT, 'bench/peers', name));
  const [recipe, receipt] = [
    [script, requirements].map((path) => readFileSync(path, 'utf8')).join(''),
    join(out, 'exported-with.txt'),
  ];
  if (existsSync(receipt) && readFileSync(receipt, 'utf8') === recipe) return;
  run(installPython(), script, folder, out);
  writeFileSync(receipt, recipe);
}

/** @param {string} id A catalog id. */
export function stockModel(id) {
  const { folder, skip } = pull(id);
  if (skip) throw new Error(skip);
  const out = join(STOCK, id);
  mkdirSync(out, { recursive: true });
  try {
    exportOnnx(folder, out);
  } catch (error) {
    console.error(`Transformers.js will not run ${id}: its export needs Python 3.11 or later, with venv (${error}).`);
  }
  const config = readJson(join(folder, 'config.json'));
  const keyWidth = config.n_embd ?? (config.hidden_size / config.num_attention_heads) * config.num_key_value_heads;
  /** @type {Set<string>} */
  const made = new Set();
  return {
    id,
    folder,
    entry: catalogEntry(id),
    cacheBytesPerToken: (config.n_layer ?? config.num_hidden_layers) * 2 * keyWidth * 4,
    /**
     * Makes the file once per run, so that it is this build's.
     * @param {string} precision
     */
    gguf(precision) {
      const path = join(out, `${precision}.gguf`);
      const done = made.has(path) || photofinish('quantize', '--model', id, '--precision', precision, '--out', path);
      if (done !== true && done.status !== 0) throw new Error(done.stderr);
      made.add(path);
      return path;
    },
  };
}
