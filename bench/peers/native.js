// `photofinish` and llama-bench take turns at reading a prompt, with the same GGUF file.

import { spawnSync } from 'node:child_process';

import { photofinish } from '../../tests/browser/rig/paths.js';
import { takeTurns } from './results.js';

const PROMPT = 'It was the last race of the season, and the whole town was there. '.repeat(16).trim();

/** @param {import('node:child_process').SpawnSyncReturns<string>} run */
function output({ error, status, stdout, stderr }) {
  if (error || status !== 0) throw error ?? new Error(stderr.trim().split('\n').at(-1));
  return JSON.parse(stdout);
}

/**
 * Fills in the result of a case in int8, and returns a note.
 * @param {import('./tables.js').Result} result
 * @param {number} seconds
 */
export async function raceNatively(result, seconds) {
  if (result.format !== 'int8') return '';
  const file = result.model.gguf('int8');
  const threads = `${result.threads}`;
  const ours = () =>
    output(
      photofinish('generate', '--model', file, '--threads', threads, '--max-tokens', '1', '--json', '--prompt', PROMPT),
    );
  const tokens = ours().prompt_ids.length;
  /** @param {string} flash Whether it uses flash attention, or a list of both. */
  const theirs = (flash) => {
    const flags = [
      '-m',
      file,
      '-t',
      threads,
      '-r',
      '1',
      '-ngl',
      '0',
      '-o',
      'json',
      '-p',
      `${tokens}`,
      '-n',
      '0',
      '-fa',
      flash,
    ];
    return output(spawnSync('llama-bench', flags, { encoding: 'utf8' }));
  };
  const [without, withFlash] = theirs('0,1');
  const flash = withFlash.avg_ts > without.avg_ts ? '1' : '0';
  const sides = { ours: async () => (tokens * 1000) / ours().ttft_ms, peer: async () => theirs(flash)[0].avg_ts };
  result.native = await takeTurns(sides, seconds);
  return `llama.cpp is at commit ${without.build_commit}.`;
}
