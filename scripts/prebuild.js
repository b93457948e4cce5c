// What Trunk runs before each build: it compiles the WebAssembly modules, and the programs that postbuild.js needs.

import { spawn } from 'node:child_process';

import { PAGE_PROFILE, ROOT } from './builds.js';
import { generate } from './generate.js';

/** @param {string} flags */
function cargo(flags) {
  const build = spawn('cargo', ['build', ...flags.split(' ')], { cwd: ROOT, stdio: 'inherit' });
  build.on('exit', (status) => (process.exitCode ||= status ?? 1));
}

generate();
cargo('--target wasm32-unknown-unknown --profile worker -p photofinish-worker');
cargo(`--target wasm32-unknown-unknown --profile ${PAGE_PROFILE} -p photofinish-page`);
cargo('--profile split -p photofinish-split');
