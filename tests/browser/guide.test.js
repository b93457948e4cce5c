// Runs each block of docs/guide.md as it stands there.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';

import { COMMAND } from '../../scripts/builds.js';
import { scratch, startHost } from './host.js';
import { DIST, ROOT, pull } from './rig/paths.js';
import { listen, press } from './rig/visit.js';
import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const guide = readFileSync(join(ROOT, 'docs/guide.md'), 'utf8');

test(
  'the guide chooses a precision, makes and gates the file, hosts it and calls it',
  { skip: pull('smollm2-135m').skip },
  async (t) => {
    const { context, uncaught } = await visitor(t);
    const folder = scratch(t);
    cpSync(join(ROOT, 'docs/example'), join(folder, 'docs/example'), { recursive: true });
    cpSync(DIST, join(folder, 'dist'), { recursive: true });
    writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
    // Otherwise the guide's own `node --test` would take itself for a part of this run.
    const env = { ...process.env, PATH: dirname(COMMAND) + delimiter + process.env.PATH, NODE_TEST_CONTEXT: undefined };
    let printed = '';
    for (const [, name, language, code] of guide.matchAll(/(?:`([\w./-]+)`:\n\n)?^```(\w+)\n([^]*?)^```/gm)) {
      if (language === 'sh')
        printed += execFileSync('bash', ['-ec', code], { cwd: folder, env, encoding: 'utf8', stdio: 'pipe' });
      else writeFileSync(join(folder, name), code);
    }
    assert.match(printed, /by field: category \d+ of 20[^]*pass 1/);

    const host = await startHost(t, { mounts: { app: join(folder, 'app') } });
    const page = await listen(context, `${host.origin}/app/`);
    await page.getByLabel('Message').fill('I was charged twice for order 48213.');
    await press(page, 'Sort');
    await page.locator('output', { hasText: 'billing, order 48213' }).waitFor({ timeout: 300_000 });
    await page.getByRole('group', { name: 'The recorded accuracy' }).waitFor();
    assert.deepEqual(uncaught, []);
  },
);
