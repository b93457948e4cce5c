// What Trunk runs before each build.

import { spawn } from 'node:child_process';

import { IS_RELEASE, ROOT } from './builds.js';
import { generate } from './generate.js';

/** @param {string} flags */
function cargo(flags) {
  const build = spawn('cargo', ['build', ...flags.split(' ')], { cwd: ROOT, stdio: 'inherit' });
  build.on('exit', (status) => (process.exitCode ||= status ?? 1));
}

generate();

// Trunk would link the workers one after another, on one core. Built here, they link side by side, and Trunk finds them
// done. Their profiles and features must be those of www/index.html. postbuild.js finishes the page.
const [page, workers] = IS_RELEASE ? ['page', 'worker'] : ['dev', 'quick'];
cargo(`--target wasm32-unknown-unknown --profile ${workers} -p photofinish-modules --bins --features gpu`);
cargo(`--target wasm32-unknown-unknown --profile ${page} -p photofinish-page`);
cargo('--profile split -p photofinish-split');
