// What Trunk runs before each build.

import { spawn } from 'node:child_process';

import { ROOT } from './builds.js';
import { generate } from './generate.js';

/** @param {string} flags */
function cargo(flags) {
  const build = spawn('cargo', ['build', '--target=wasm32-unknown-unknown', ...flags.split(' ')], {
    cwd: ROOT,
    stdio: 'inherit',
  });
  build.on('exit', (status) => (process.exitCode ||= status ?? 1));
}

generate();

// Trunk would link the modules one after another, on one core. Built here, they link side by side, and Trunk finds them
// done. The profiles and the features must be those of www/index.html.
const [page, workers] = process.env.TRUNK_PROFILE === 'release' ? ['page', 'worker'] : ['dev', 'quick'];
cargo(`--profile ${workers} -p photofinish-worker --bins --features gpu`);
cargo(`--profile ${page} -p photofinish-page`);
