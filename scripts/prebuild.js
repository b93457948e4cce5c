// What Trunk runs before each build.

import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { IS_RELEASE, ROOT } from './builds.js';
import { generate } from './generate.js';

/** @param {string} flags */
function cargo(flags) {
  const build = spawn('cargo', ['build', ...flags.split(' ')], { cwd: ROOT, stdio: 'inherit' });
  build.on('exit', (status) => (process.exitCode ||= status ?? 1));
}

/**
 * What all the workers' tags have for this setting of Cargo's. If they differed, shared crates would be built twice.
 * @param {string} name
 */
function workersSetting(name) {
  const found = readFileSync(join(ROOT, 'www/index.html'), 'utf8').matchAll(RegExp(`data-cargo-${name}="(.*?)"`, 'g'));
  const values = [...new Set([...found].map(([, value]) => value))];
  if (values.length !== 1) throw new Error(`Give all workers in www/index.html the same data-cargo-${name}.`);
  return values[0];
}

generate();

// Trunk would link the workers one after another, on one core. Built here, they link side by side, and Trunk finds them
// done. postbuild.js finishes the page.
const [profile, features] = [IS_RELEASE ? 'profile-release' : 'profile-dev', 'features'].map(workersSetting);
cargo(`--target wasm32-unknown-unknown --profile ${profile} -p photofinish-modules --bins --features ${features}`);
cargo(`--target wasm32-unknown-unknown --profile ${IS_RELEASE ? 'page' : 'dev'} -p photofinish-page`);
cargo('--profile split -p photofinish-split');
