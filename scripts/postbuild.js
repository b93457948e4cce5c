// What Trunk runs after each build: it binds the WebAssembly modules to JavaScript, and cuts the page's into parts.

import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

import { minifySync } from 'rolldown/utils';

import { IS_RELEASE, ROOT, TARGET } from './builds.js';
import { replaceEach } from './edits.js';

const OUT = process.env.TRUNK_STAGING_DIR ?? '';

/**
 * @param {string} name
 * @param {(code: string) => string} change
 */
function rewrite(name, change) {
  writeFileSync(join(OUT, name), change(readFileSync(join(OUT, name), 'utf8')));
}

/**
 * @param {string} name
 * @param {string} folder That of its profile.
 */
const linked = (name, folder = IS_RELEASE ? 'page' : 'debug') =>
  join(TARGET, 'wasm32-unknown-unknown', folder, `${name}.wasm`);

/** @param {string} path */
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/**
 * @param {string} module
 * @param {string} folder
 * @param {string[]} more
 */
function bind(module, folder, ...more) {
  const flags = ['--target=web', '--no-typescript', '--remove-producers-section', '--no-demangle', ...more];
  if (IS_RELEASE) flags.push('--remove-name-section');
  execFileSync('wasm-bindgen', [...flags, '--out-dir', folder, module], { stdio: 'inherit' });
}

/**
 * Binding takes seconds, so under `trunk serve` a worker that has not changed is only copied.
 * @param {string} name
 */
function bindWorker(name) {
  const module = linked(name, 'worker');
  if (IS_RELEASE) return bind(module, OUT);
  const kept = join(TARGET, 'bound', name);
  if (changedAt(join(kept, `${name}_bg.wasm`)) < changedAt(module)) bind(module, kept);
  cpSync(kept, OUT, { recursive: true });
}

/**
 * Tells the module's loader where its relaxed SIMD is.
 * @param {string} name
 */
function markRelaxedSimd(name) {
  const module = join(OUT, `${name}_bg.wasm`);
  const offsets = execFileSync(join(TARGET, 'split/find-relaxed-simd'), [module], { encoding: 'utf8' }).trim();
  if (offsets === '[]') return;
  rewrite(`${name}.js`, (code) => {
    const marked = replaceEach(code, '= fetch(module_or_path)', `= fetchModule(module_or_path, ${offsets})`, name);
    return `import { fetchModule } from './worker/relaxed-simd.js';\n${marked}`;
  });
}

function splitPage() {
  const scratch = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const main = join(scratch, 'photofinish-page.wasm');
  try {
    execFileSync(join(TARGET, 'split/photofinish-split'), [linked('photofinish-page'), main, OUT], {
      stdio: 'inherit',
    });
    // The other parts import what the linker exports.
    bind(main, OUT, '--keep-lld-exports');
  } finally {
    rmSync(scratch, { recursive: true });
  }
  // Streaming works only on a host that knows the type of a .wasm file.
  const name = 'photofinish-parts.js';
  rewrite(name, (code) =>
    replaceEach(code, 'instantiateStreaming(src,', 'instantiate(await (await src).arrayBuffer(),', name),
  );
}

/** The types in them are a third of what a widget loads first. Names and lines stay, for bundlers and scripts/site. */
function dropComments() {
  const options = { module: true, compress: false, mangle: false, codegen: { removeWhitespace: false } };
  for (const name of readdirSync(OUT, { recursive: true, encoding: 'utf8' }))
    if (/^(api|embed|page\b|photofinish-).*\.js$/.test(name))
      rewrite(name, (code) => minifySync(name, code, options).code);
}

/** A widget loads these before it is asked. They name no file by its URL, so a bundler loses nothing. */
function minifyPosters() {
  for (const name of ['embed/dom.js', 'embed/lanes.js', 'embed/poster.js', 'embed/lab-poster.js'])
    rewrite(name, (code) => minifySync(name, code, { module: true }).code);
}

for (const file of readdirSync(join(ROOT, 'crates/worker/src/bin'))) {
  const name = basename(file, '.rs');
  bindWorker(name);
  markRelaxedSimd(name);
}
splitPage();
bind(linked('photofinish-api'), OUT);
if (IS_RELEASE) {
  dropComments();
  minifyPosters();
}
