// Runs each block of docs/guide.md as it stands there.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';

import { COMMAND } from '../../scripts/builds.js';
import { startEndpoint } from './endpoint.js';
import { scratch, startHost } from './host.js';
import { DIST, ROOT, pull } from './rig/paths.js';
import { listen, press } from './rig/visit.js';
import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const guide = readFileSync(join(ROOT, 'docs/guide.md'), 'utf8');
const BILLING = {
  choices: [{ message: { content: '{"answer":"billing"}' }, finish_reason: 'stop' }],
  usage: { prompt_tokens: 60, completion_tokens: 5 },
};

test(
  'the guide trains a model, sets it beside a hosted one, gates it, hosts it and calls it',
  { skip: pull('all-minilm-l6-v2').skip },
  async (t) => {
    const { context, uncaught } = await visitor(t);
    const endpoint = await startEndpoint(t);
    endpoint.answer = (response) => response.end(JSON.stringify(BILLING));
    const folder = scratch(t);
    cpSync(join(ROOT, 'docs/example'), join(folder, 'docs/example'), { recursive: true });
    cpSync(DIST, join(folder, 'dist'), { recursive: true });
    writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
    const env = {
      ...process.env,
      PATH: dirname(COMMAND) + delimiter + process.env.PATH,
      HOSTED: endpoint.url,
      // Otherwise the guide's own `node --test` would take itself for a part of this run.
      NODE_TEST_CONTEXT: undefined,
    };
    let printed = '';
    for (const [, name, language, code] of guide.matchAll(/(?:`([\w./-]+)`:\n\n)?^```(\w+)\n([^]*?)^```/gm)) {
      if (language === 'sh') printed += (await promisify(execFile)('bash', ['-ec', code], { cwd: folder, env })).stdout;
      else writeFileSync(join(folder, name), code);
    }
    assert.match(printed, /\$0\.012 for 1,000 answers[^]*Threshold[^]*pass 1/);

    const host = await startHost(t, { mounts: { app: join(folder, 'app') } });
    const page = await listen(context, `${host.origin}/app/`);
    await page.getByLabel('Message').fill('I was charged twice for order 48213.');
    await press(page, 'Sort');
    await page.locator('output', { hasText: /billing, \d+% sure/ }).waitFor();
    await page.getByRole('group', { name: 'The recorded accuracy' }).waitFor();
    assert.deepEqual(uncaught, []);
  },
);
