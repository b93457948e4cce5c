// Installs the peers and makes each one's model files, in a folder of the user's cache.

import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

import { ROOT, folderOf, photofinish } from '../../tests/browser/rig/paths.js';

/** @typedef {ReturnType<typeof stockModel>} Model */

export const STOCK = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'photofinish/bench');

/** wllama's releases after 2.3.2 lack ggml's SIMD kernels, so an older one runs beside the newest. */
const PEERS = {
  '@wllama/wllama': '3.13.0',
  'wllama-2': 'npm:@wllama/wllama@2.3.1',
  '@huggingface/transformers': '4.3.2',
};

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
    return existsSync(manifest) && readJson(manifest).version === version.split('@').at(-1);
  };
  const specifiers = Object.entries(PEERS).map((peer) => peer.join('@'));
  mkdirSync(STOCK, { recursive: true });
  // Their install scripts fetch native programs, which a browser does not need.
  if (!Object.entries(PEERS).every(isThere))
    run('npm', 'install', '--prefix', STOCK, '--ignore-scripts', '--save-exact', ...specifiers);
  return `${specifiers.map((specifier) => specifier.replace(/.*npm:/, '')).join(', ')}.`;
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
  const recipe = [script, requirements].map((path) => readFileSync(path, 'utf8')).join('');
  const receipt = join(out, 'exported-with.txt');
  if (existsSync(receipt) && readFileSync(receipt, 'utf8') === recipe) return;
  run(installPython(), script, folder, out);
  writeFileSync(receipt, recipe);
}

/** @param {string} id A catalog id. */
export function stockModel(id) {
  const folder = folderOf(id);
  const out = join(STOCK, id);
  mkdirSync(out, { recursive: true });
  // `export_onnx.py` knows these two families.
  let hasOnnx = ['gpt2', 'llama'].includes(readJson(join(folder, 'config.json')).model_type);
  try {
    if (hasOnnx) exportOnnx(folder, out);
  } catch (error) {
    hasOnnx = false;
    console.error(`Transformers.js will not run ${id}: its export needs Python 3.11 or later, with venv (${error}).`);
  }
  /** @type {Set<string>} */
  const made = new Set();
  /**
   * Makes the file once per run, so that it is this build's.
   * @param {string} format A precision of ours, or llama.cpp's Q4_K_M.
   */
  function gguf(format) {
    const path = join(out, `${format}.gguf`);
    if (made.has(path)) return path;
    if (format === 'Q4_K_M') run('llama-quantize', gguf('f32'), path, format);
    else {
      const { status, stderr } = photofinish('quantize', '--model', id, '--precision', format, '--out', path);
      if (status !== 0) throw new Error(stderr);
    }
    made.add(path);
    return path;
  }
  return { id, hasOnnx, gguf };
}
