// Where the builds, the fixtures and the real models are.

import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

import { COMMAND, DIST, ROOT } from '../../../scripts/builds.js';
import { catalog } from '../../../scripts/catalog.js';

export { DIST, ROOT };
export const FIXTURES = join(ROOT, 'tests/fixtures');
export const TINY = join(FIXTURES, 'tiny-gpt2');

/** @param {string} model A catalog id. */
export function catalogEntry(model) {
  const entry = catalog().find(({ id }) => id === model);
  if (!entry) throw new Error(`${model} is not in the catalog.`);
  return entry;
}

/** @param {string[]} args */
export function photofinish(...args) {
  const run = spawnSync(COMMAND, args, { encoding: 'utf8' });
  if (run.error)
    throw new Error(`Build the command first: cargo build --profile quick -p photofinish-cli (${run.error})`);
  return run;
}

/**
 * Downloads a catalog model with the command, once.
 * @param {string} model
 * @returns {{ folder: string, skip: string | false }} `skip` says why there is none.
 */
export function pull(model) {
  const { status, stderr } = photofinish('pull', model);
  if (status === 0) return { folder: stderr.split(' is ready in ')[1].trim(), skip: false };
  // Only where the hub itself gave no answer at all. Any status, and any other address, is a fault of ours.
  if (
    stderr.includes(
      `error: Could not reach ${(process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '')}/`,
    )
  ) {
    return { folder: '', skip: `skipped, as the hub cannot be reached for ${model}` };
  }
  throw new Error(stderr);
}

/**
 * Like `pull`, for a benchmark, which cannot go on without its model.
 * @param {string} model
 */
export function folderOf(model) {
  const { folder, skip } = pull(model);
  if (skip) throw new Error(skip);
  return folder;
}
