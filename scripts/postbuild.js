// What Trunk runs after each build. It cannot split a module, so the page's is finished here, and the API's with it.
// The workers learn where their relaxed SIMD is.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { minifySync } from 'rolldown/utils';

import { IS_RELEASE, TARGET } from './builds.js';

const OUT = process.env.TRUNK_STAGING_DIR ?? '';

/**
 * @param {string} name
 * @param {(code: string) => string} change
 */
function rewrite(name, change) {
  writeFileSync(join(OUT, name), change(readFileSync(join(OUT, name), 'utf8')));
}

/** @param {string} name */
const linked = (name) => join(TARGET, 'wasm32-unknown-unknown', IS_RELEASE ? 'page' : 'debug', `${name}.wasm`);

/**
 * @param {string} module
 * @param {string[]} more
 */
function bind(module, ...more) {
  const flags = ['--target=web', '--no-typescript', '--remove-producers-section', '--no-demangle', ...more];
  if (IS_RELEASE) flags.push('--remove-name-section');
  execFileSync('wasm-bindgen', [...flags, '--out-dir', OUT, module], { stdio: 'inherit' });
}

function splitPage() {
  const scratch = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const main = join(scratch, 'photofinish-page.wasm');
  try {
    execFileSync(join(TARGET, 'split/photofinish-split'), [linked('photofinish-page'), main, OUT], {
      stdio: 'inherit',
    });
    // The other parts import what the linker exports.
    bind(main, '--keep-lld-exports');
  } finally {
    rmSync(scratch, { recursive: true });
  }
  // Streaming works only on a host that knows the type of a .wasm file.
  rewrite('photofinish-parts.js', (code) =>
    code.replaceAll('instantiateStreaming(src,', 'instantiate(await (await src).arrayBuffer(),'),
  );
}

function markRelaxedSimd() {
  const FETCH = 'module_or_path = fetch(module_or_path)';
  for (const name of readdirSync(OUT).filter((name) => name.endsWith('-worker.js'))) {
    const module = join(OUT, name.replace('.js', '_bg.wasm'));
    const offsets = execFileSync(join(TARGET, 'split/find-relaxed-simd'), [module], { encoding: 'utf8' }).trim();
    if (offsets === '[]') continue;
    rewrite(name, (code) => {
      if (!code.includes(FETCH)) throw new Error(`${name} no longer has the line “${FETCH}”.`);
      const fetching = code.replace(FETCH, `module_or_path = fetchModule(module_or_path, ${offsets})`);
      return `import { fetchModule } from './worker/relaxed-simd.js';\n${fetching}`;
    });
  }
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

markRelaxedSimd();
splitPage();
bind(linked('photofinish-api'));
if (IS_RELEASE) {
  dropComments();
  minifyPosters();
}
