// The GPU benchmark, as far as it needs no peers.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';

import { OURS, report } from '../../bench/gpu/report.js';
import { ROOT } from './rig/paths.js';
import { SLOW } from './rig/slow.js';

/** On Chromium's software adapter, even where there is a GPU. */
function run(flags) {
  const args = [join(ROOT, 'bench/gpu/run.js'), '--browser-arg=--use-webgpu-adapter=swiftshader', ...flags.split(' ')];
  return spawnSync(process.execPath, args, { encoding: 'utf8' });
}

test('it refuses a software adapter, and a shape that it does not have', () => {
  for (const [flags, reason] of [
    ['--shape tiny-gpt2', /only a software adapter.*--software/],
    ['--shape gpt5', /--shape is one of/],
  ]) {
    const { status, stdout, stderr } = run(flags);
    assert.deepEqual([status, stdout], [2, '']);
    assert.match(stderr, reason);
  }
});

test('with --software it runs every variant, checks the tokens against the CPU, and prints no time', SLOW, () => {
  const { status, stdout, stderr } = run('--software --shape tiny-llama --prompt 20 --tokens 6 --rounds 1');
  assert.equal(status, 0, stdout + stderr);
  for (const precision of ['int8', 'f32'])
    assert.ok(stdout.includes(`| tiny-llama | Photofinish | ${precision} | 6 of 6 tokens |`), stdout);
  // Two matrices have no norm to fuse, which makes two of their variants one.
  assert.equal(stdout.match(/\| ran \| ran \|/g).length, 5 * 9 - 2 + 4 + 4 + 2 * 2);
  assert.doesNotMatch(stdout.replace(/^.*\n/, ''), /\d\.\d|Tokens.s/);
});

test('on hardware, a goal is met or missed only by lanes that passed their check', () => {
  const row = (runtime, rate, more) => ({
    shape: 'distilgpt2',
    runtime,
    precision: 'int8',
    rates: [[rate]],
    waits: [[1]],
    answers: [],
    check: 'all',
    ...more,
  });
  const text = report(
    [row(OURS, 900), row('wllama', 300), row('Transformers.js', 800, { failure: 'it wrote nonsense' })],
    [16],
    false,
  );
  for (const line of [
    'int8, tokens/s | 1000 | **900** |',
    'the fastest peer | 1.5 | 3.00 |',
    'plain burn | 3 | not measured |',
  ])
    assert.ok(text.includes(line), text);
});
