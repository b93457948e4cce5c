// What the benchmarks of quality share: running both programs, and scoring the same tokens in each.

import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { basename, join } from 'node:path';

import { photofinish } from '../tests/browser/rig/paths.js';

const WINDOW = 256;

/** @param {import('node:child_process').SpawnSyncReturns<string>} run */
function succeeded(run) {
  if (run.status !== 0) throw run.error ?? new Error(run.stderr);
  return run;
}

/**
 * @param {string} program
 * @param {string[]} args
 */
function llama(program, ...args) {
  const { stdout, stderr } = succeeded(spawnSync(`llama-${program}`, args, { encoding: 'utf8', maxBuffer: 1 << 26 }));
  return stdout + stderr;
}

/**
 * @param {string} said
 * @param {RegExp} figure
 */
function find(said, figure) {
  const found = figure.exec(said);
  if (!found) throw new Error(`No ${figure} in: ${said}`);
  return Number(found[1]);
}

/** @param {string[]} args */
export const ours = (...args) => succeeded(photofinish(...args)).stdout;

/**
 * A file against its original, on the second half of each window, as `llama-perplexity` has it.
 * @param {string} file
 * @param {string} reference
 * @param {string} text
 * @param {string} fast
 * @returns {{ tokens: number, mean_kl: number, top1_agreement: number }}
 */
export function score(file, reference, text, fast = 'int4') {
  const scoring = ['--text', text, '--window', `${WINDOW}`, '--unscored', `${WINDOW / 2}`, '--json'];
  return JSON.parse(ours('compare', '--model', file, '--reference', reference, '--fast', fast, ...scoring));
}

/** @param {string} file */
export const megabytes = (file) => statSync(file).size / 1e6;

/** @param {string[]} cells */
export const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);

/**
 * @typedef {object} Peer
 * @property {(name: string) => string} path In the folder that is worked in.
 * @property {(recipe: string) => string} make Writes a file with the importance matrix.
 * @property {(text: string) => (file: string) => { kl: number, sameTop: number, tokens: number }} judge
 *   Holds a file against f32, both run by llama.cpp.
 */

/**
 * Gives llama.cpp a model in f32 and an importance matrix, in a folder that goes afterwards unless it is to be kept.
 * @param {string} model
 * @param {string} calibration
 * @param {string | undefined} keep
 * @param {(peer: Peer) => void} use
 */
export function withPeer(model, calibration, keep, use) {
  const folder = keep ?? mkdtempSync(join(tmpdir(), 'photofinish-quality-'));
  const path = (/** @type {string} */ name) => join(folder, name);
  const full = path('f32.gguf');
  const matrix = path('importance.gguf');
  const windows = ['-c', `${WINDOW}`, '-b', `${WINDOW}`];
  windows.push('-t', `${availableParallelism()}`);
  try {
    mkdirSync(folder, { recursive: true });
    ours('quantize', '--model', model, '--precision', 'f32', '--out', full);
    llama('imatrix', '-m', full, '-f', calibration, ...windows, '--no-ppl', '-o', matrix);
    use({
      path,
      make(recipe) {
        llama('quantize', '--imatrix', matrix, full, path(`${recipe}.gguf`), recipe, `${availableParallelism()}`);
        return path(`${recipe}.gguf`);
      },
      judge(text) {
        const flags = [...windows, '--kl-divergence-base', path(`${basename(text)}.logits`)];
        const tokens =
          find(llama('perplexity', '-m', full, '-f', text, ...flags), /over (\d+) chunks/) * (WINDOW / 2 - 1);
        console.error(`${model}: ${tokens} scored tokens of ${text}`);
        return (file) => {
          const said = llama('perplexity', '-m', file, ...flags, '--kl-divergence');
          return { kl: find(said, /Mean\s+KLD:\s+(\S+)/), sameTop: find(said, /Same top p:\s+(\S+)/) / 100, tokens };
        };
      },
    });
  } finally {
    if (!keep) rmSync(folder, { recursive: true });
  }
}
