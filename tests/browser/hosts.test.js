// The widget where people put it: mdBook, MkDocs Material, a Vite project and a server-side render.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

import * as vite from 'vite';

import { RUN, html, needs, scratch, script, startHost, tag, until } from './host.js';
import { ROOT } from './rig/paths.js';
import { listen, press, race, result } from './rig/visit.js';
import { assertAccessible, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const [{ ids }] = completions;

function project(t, files) {
  const folder = scratch(t);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return {
    folder,
    run: (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: 'utf8', stdio: 'pipe' }),
  };
}

const scheme = (page, name) => page.locator(`.frame[data-scheme=${name}]`).waitFor();

test('in mdBook it races, follows the theme, and keeps its keys to itself', needs('mdbook'), async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const { folder, run } = project(t, {
    'book.toml': '[book]\ntitle = "Docs"\n',
    'src/SUMMARY.md': '- [Race](race.md)\n- [Next](next.md)\n',
    'src/race.md': `# Race\n\n${script(site)}\n${tag(site)}\n`,
    'src/next.md': '# Next\n',
  });
  run('mdbook', 'build');
  const host = await startHost(t, { mounts: { docs: join(folder, 'book') } });
  const page = await listen(context, `${host.origin}/docs/race.html`);
  await press(page, RUN);
  assert.deepEqual((await result(page)).lanes[1].ids, ids);
  await page.getByLabel('Prompt', { exact: true }).fill('');
  for (const key of ['s', '?', 'ArrowRight', '/']) await page.keyboard.press(key);
  assert.equal((await race(page)).prompt, 's?/');

  await scheme(page, 'light');
  await page.getByRole('button', { name: 'Change theme' }).click();
  await page.getByRole('menuitem', { name: 'Navy' }).click();
  await scheme(page, 'dark');
  await assertAccessible(page, 'photo-finish');
  assert.deepEqual(uncaught, []);
});

test('in MkDocs Material it survives instant navigation', needs('mkdocs'), async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const { folder, run } = project(t, {
    'docs/index.md': `# Race\n\n${tag(site)}\n\n[Onward](next.md)\n`,
    'docs/next.md': '# Next\n\n[Back](index.md)\n',
  });
  const host = await startHost(t, { mounts: { docs: join(folder, 'site') } });
  const theme = { name: 'material', font: false, features: ['navigation.instant'], palette: { scheme: 'slate' } };
  const settings = {
    site_name: 'Docs',
    site_url: `${host.origin}/docs/`,
    theme,
    extra_javascript: [{ path: `${site.page}embed.js`, type: 'module' }],
  };
  writeFileSync(join(folder, 'mkdocs.yml'), JSON.stringify(settings));
  run('mkdocs', 'build');
  const page = await listen(context, `${host.origin}/docs/`);
  await page.evaluate(() => (window.isSameDocument = true));
  for (let round = 0; round < 2; round++) {
    await scheme(page, 'dark');
    await press(page, RUN);
    assert.deepEqual((await result(page)).lanes[1].ids, ids);
    await assertAccessible(page, 'photo-finish');
    await page.getByRole('link', { name: 'Onward' }).click();
    await until(() => page.workers().every((worker) => worker.url().includes('/search.')));
    await page.getByRole('link', { name: 'Back', exact: true }).click();
  }
  assert.deepEqual(
    [await page.evaluate(() => window.isSameDocument), site.downloads('model.safetensors'), uncaught],
    [true, 1, []],
  );
});

test('the packed package imports on a server, has types, and works in a fresh Vite project, served and built', async (t) => {
  const { site, context } = await visitor(t);
  const { folder, run } = project(t, {
    'package.json': '{ "name": "fresh", "type": "module" }',
    'index.html': html(`${tag(site)}<script type="module" src="/main.ts"></script>`),
    'main.ts': `import { load } from 'photofinish';
      document.addEventListener('result', async ({ detail }) => {
        const lane = await load({ model: detail.lanes[1].model, precision: 'f32', hub: '${site.hub}' });
        document.title = (await lane.generate({ prompt: detail.prompt, maxTokens: 32 })).ids.join();
      });
      // @ts-expect-error
      export const wrong = () => load({ precision: 'int7' });`,
  });
  const tarball = run('npm', 'pack', '--ignore-scripts', '--silent', ROOT).trim();
  run('npm', 'install', '--offline', '--no-audit', `./${tarball}`);
  assert.equal(
    run('node', '--input-type=module', '-e', "console.log(Object.keys(await import('photofinish')).join())"),
    'compare,load,removeModel,storedModels\n',
  );
  run(
    join(ROOT, 'node_modules/.bin/tsc'),
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--lib',
    'es2023,dom',
    'main.ts',
  );

  await vite.build({ root: folder, base: './', logLevel: 'error' });
  const built = await startHost(t, { mounts: { app: join(folder, 'dist') } });
  const server = await vite.createServer({ root: folder, logLevel: 'error', server: { host: '127.0.0.1' } });
  try {
    await server.listen();
    for (const url of [`${built.origin}/app/`, server.resolvedUrls.local[0]]) {
      const page = await listen(context, url);
      await press(page, RUN);
      assert.deepEqual((await result(page)).lanes[1].ids, ids);
      await page.waitForFunction((title) => document.title === title, ids.join());
      assert.equal(await page.locator('.frame').evaluate((frame) => getComputedStyle(frame).borderRadius), '12px');
    }
  } finally {
    await server.close();
  }
});

test('an app that imports only the API ships no page and no lab, and React’s TSX knows the element', async (t) => {
  const { site, context } = await visitor(t);
  const { folder, run } = project(t, {
    'package.json': '{ "name": "fresh", "type": "module" }',
    'index.html': html('<script type="module" src="/main.ts"></script>'),
    'main.ts': `import { load } from 'photofinish/api';
      const lane = await load({ model: 'test/tiny', hub: '${site.hub}' });
      document.title = (await lane.generate({ prompt: 'A', schema: { const: 'fits' } })).text.trim();`,
    'view.tsx': `import 'photofinish';
      export const good = <photo-finish model="gpt2" max-tokens={8} autorun className="a" onresult={({ detail }) => detail.lanes} />;
      // @ts-expect-error
      export const wrong = <photo-finish backend="tpu" />;`,
  });
  run(
    'npm',
    'install',
    '--offline',
    '--no-audit',
    `./${run('npm', 'pack', '--ignore-scripts', '--silent', ROOT).trim()}`,
  );
  symlinkSync(join(ROOT, 'node_modules/@types'), join(folder, 'node_modules/@types'));
  const flags = '--noEmit --strict --module nodenext --lib es2023,dom --jsx react-jsx main.ts view.tsx';
  run(join(ROOT, 'node_modules/.bin/tsc'), ...flags.split(' '));

  await vite.build({ root: folder, base: './', logLevel: 'error' });
  const shipped = readdirSync(join(folder, 'dist/assets')).filter((name) => /\.(wasm|css)$/.test(name));
  assert.deepEqual(shipped.map((name) => name.split('_bg')[0]).sort(), [
    'chat-template',
    'cpu-worker',
    'gpu-worker',
    'json-schema',
    'photofinish-api',
    'remote-worker',
    'threads-worker',
  ]);
  const host = await startHost(t, { mounts: { app: join(folder, 'dist') } });
  await (await listen(context, `${host.origin}/app/`)).waitForFunction(() => document.title === '"fits"');
});
