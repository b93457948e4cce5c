// Packs all that bench/gpu/run.js needs into one folder. bench/gpu/pack builds first.
//
//   bench/gpu/pack [--out FOLDER] [--with-browser] [--command FILE]
//
// --with-browser adds this machine's Node.js and Chromium, for a Linux machine that has neither.
// --command takes a release build of the command that is already there, for plain burn.

import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';

import { COMMAND, ROOT } from '../../scripts/builds.js';
import { findBrowser } from '../../scripts/find-browser.js';
import { STOCK, installPeers, installPython } from '../peers/stock.js';
import { BLOCK, SCALE_EXPONENT, SHAPES, config, matrices } from './shapes.js';

const OWN = [
  'package.json',
  'dist',
  'bench/gpu',
  'bench/peers/page',
  'bench/peers/results.js',
  'scripts/builds.js',
  'scripts/catalog.js',
  'scripts/find-browser.js',
  'tests/browser/rig',
  'node_modules/playwright-core',
];
const OF_PEERS = [
  '@huggingface/transformers/dist/transformers.min.js',
  'onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.mjs',
  'onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm',
  '@wllama/wllama/esm/index.min.js',
  '@wllama/wllama/esm/wasm/wllama.wasm',
];
/** These belong to the system, and a GPU's driver is built against that system's. */
const SYSTEM_LIBRARIES = /^(ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so)/;
/** Debian's programs on the PATH are scripts. The shell is the same engine, in half of the bytes with its libraries. */
const DEBIAN_BROWSERS = ['/usr/lib/chromium/chromium-headless-shell', '/usr/lib/chromium/chromium'];
const LAUNCHER = `#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
if [ -d "$here/browser" ]; then
  export CHROMIUM="$here/browser/chromium" PATH="$here/browser:$PATH"
  export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/browser/lib"
fi
exec node "$here/bench/gpu/run.js" "$@"
`;

const { values: options } = parseArgs({
  options: {
    out: { type: 'string', default: join(ROOT, 'gpu-bundle') },
    'with-browser': { type: 'boolean' },
    command: { type: 'string' },
  },
});
const out = resolve(options.out);
/** @type {(from: string, to: string) => void} */
const copy = (from, to) => cpSync(realpathSync(from), join(out, to), { recursive: true, dereference: true });

function packBrowser() {
  const program = [...DEBIAN_BROWSERS, findBrowser() ?? ''].find(
    (path) => existsSync(path) && existsSync(join(dirname(path), 'resources.pak')),
  );
  if (!program)
    throw new Error('--with-browser needs Chromium on Linux. Name its program, beside resources.pak, in CHROMIUM.');
  const isNeeded = (/** @type {string} */ name) => !/^(chromium|chrome$|libVk)/.test(name);
  for (const name of readdirSync(dirname(program)).filter(isNeeded))
    copy(join(dirname(program), name), `browser/${name}`);
  copy(program, 'browser/chromium');
  copy(process.execPath, 'browser/node');
  const libraries = [
    ...execFileSync('ldd', [program, process.execPath], { encoding: 'utf8' }).matchAll(/=> (\/\S+)/g),
  ].map((found) => found[1]);
  // NSS opens its modules by name.
  const nss = dirname(libraries.find((path) => path.endsWith('/libnss3.so')) ?? program);
  libraries.push(
    ...readdirSync(nss)
      .filter((name) => /^lib(softokn3|freebl|nssckbi|sqlite3\.so\.0$)/.test(name))
      .map((name) => join(nss, name)),
  );
  for (const path of libraries) if (!SYSTEM_LIBRARIES.test(basename(path))) copy(path, `browser/lib/${basename(path)}`);
}

if (existsSync(out) && readdirSync(out).length && !existsSync(join(out, 'peers/versions.txt'))) {
  throw new Error(`${out} holds something else than a bundle. Give --out a new folder.`);
}
if (!options.command)
  execFileSync('cargo', ['build', '--locked', '--release', '-p', 'photofinish-cli'], { cwd: ROOT, stdio: 'inherit' });
const versions = installPeers();
const python = installPython();
rmSync(out, { recursive: true, force: true });
mkdirSync(join(out, 'peers'), { recursive: true });
writeFileSync(join(out, 'peers/versions.txt'), versions);
for (const path of OWN) copy(join(ROOT, path), path);
for (const path of OF_PEERS) copy(join(STOCK, 'node_modules', path), `peers/${path}`);
copy(options.command ?? join(COMMAND, '../../release/photofinish'), 'photofinish');
for (const [name, shape] of Object.entries(SHAPES)) {
  const input = JSON.stringify({
    config: config(shape),
    matrices: matrices(shape),
    scale: 2 ** SCALE_EXPONENT,
    block: BLOCK,
  });
  execFileSync(python, ['-B', join(ROOT, 'bench/peers/seeded_onnx.py'), join(out, `peers/${name}.onnx`)], { input });
}
if (options['with-browser']) packBrowser();
writeFileSync(join(out, 'run'), LAUNCHER, { mode: 0o755 });
console.log(`Packed ${out}. Copy it to the machine with the GPU, and start its “run”.`);
