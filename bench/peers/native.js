// `photofinish bench` and llama-bench take turns on the same GGUF files.

import { spawnSync } from 'node:child_process';

import { photofinish } from '../../tests/browser/rig/paths.js';
import { PROMPT_TOKENS, emptyRow } from './results.js';

/** @typedef {import('./results.js').Row} Row */

/** @param {import('node:child_process').SpawnSyncReturns<string>} run */
function output({ error, status, stdout, stderr }) {
  if (error || status !== 0) throw error ?? new Error(stderr.trim().split('\n').at(-1));
  return JSON.parse(stdout);
}

/**
 * @param {Row[]} rows One for each thread count.
 * @param {string} file
 */
function runOurs(rows, file) {
  const flags = ['--precision', rows[0].precision, '--threads', `${rows.at(-1)?.threads}`, '--rounds', '1', '--json'];
  const { cases, processor } = output(photofinish('bench', '--model', file, ...flags));
  for (const row of rows) {
    for (const [length, prompt] of PROMPT_TOKENS.entries()) {
      const found = cases.find((/** @type {any} */ one) => one.threads === row.threads && one.prompt_tokens === prompt);
      row.rates[length].push(found.decode_tokens_per_s.median);
      row.waits[length].push(found.ttft_ms.median);
      row.limits.push(found.limit_tokens_per_s.median);
    }
  }
  return `Photofinish on ${processor}`;
}

/**
 * llama-bench times the prompt and the new tokens apart, and samples nothing.
 * @param {Row[]} rows One for each thread count.
 * @param {string} file
 */
function runTheirs(rows, file) {
  const shared = ['-m', file, '-t', rows.map((row) => row.threads).join(), '-r', '1', '-ngl', '0', '-o', 'json'];
  const bench = (/** @type {string[]} */ ...flags) =>
    output(spawnSync('llama-bench', [...shared, ...flags], { encoding: 'utf8' }));
  const [prefills, decodes] = [
    bench('-p', PROMPT_TOKENS.join(), '-n', '0'),
    bench('-p', '0', '-n', '128', '-d', PROMPT_TOKENS.join()),
  ];
  for (const row of rows) {
    const isOwn = (/** @type {{ n_threads: number }} */ one) => one.n_threads === row.threads;
    for (const { n_prompt, avg_ns } of prefills.filter(isOwn))
      row.waits[PROMPT_TOKENS.indexOf(n_prompt)].push(avg_ns / 1e6);
    for (const { n_depth, avg_ts } of decodes.filter(isOwn)) row.rates[PROMPT_TOKENS.indexOf(n_depth)].push(avg_ts);
  }
  return `llama.cpp at commit ${decodes[0].build_commit}`;
}

/**
 * @param {import('./stock.js').Model[]} models
 * @param {string[]} precisions
 * @param {number[]} threadCounts
 * @param {number} rounds
 */
export function raceNatively(models, precisions, threadCounts, rounds) {
  /** @type {Row[]} */
  const all = [];
  const names = new Set();
  for (const model of models) {
    for (const precision of precisions) {
      const sides = Object.entries({ Photofinish: runOurs, 'llama.cpp': runTheirs }).map(([runtime, run]) => {
        const place = (/** @type {number} */ threads) => `${threads} thread${threads > 1 ? 's' : ''} native`;
        return {
          run,
          rows: threadCounts.map((threads) =>
            emptyRow({ model: model.id, precision, place: place(threads), threads, runtime }),
          ),
        };
      });
      for (let round = 0; round < rounds; round++) {
        for (const { run, rows } of round % 2 ? sides.toReversed() : sides) {
          console.error(`${model.id} ${precision}, natively: ${rows[0].runtime}`);
          try {
            names.add(run(rows, model.gguf(precision)));
          } catch (error) {
            for (const row of rows) row.failure = String(error);
          }
        }
      }
      all.push(...threadCounts.flatMap((_, index) => sides.map(({ rows }) => rows[index])));
    }
  }
  return { rows: all, about: `Natively, ${[...names].join(' and ')}.` };
}
