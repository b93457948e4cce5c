// What the benchmarks of quality share: running both programs, and scoring the same tokens in each.

import { spawnSync } from 'node:child_process';

import { photofinish } from '../tests/browser/rig/paths.js';

export const WINDOW = 256;

/** @param {import('node:child_process').SpawnSyncReturns<string>} run */
function succeeded(run) {
  if (run.status !== 0) throw run.error ?? new Error(run.stderr);
  return run;
}

/**
 * @param {string} program
 * @param {string[]} args
 */
export function llama(program, ...args) {
  const { stdout, stderr } = succeeded(spawnSync(`llama-${program}`, args, { encoding: 'utf8', maxBuffer: 1 << 26 }));
  return stdout + stderr;
}

/**
 * @param {string} said
 * @param {RegExp} figure
 */
export function find(said, figure) {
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
