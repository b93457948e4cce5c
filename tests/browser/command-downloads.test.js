// The same faults of the hub, in the command.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, readFileSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';

import { COMMAND } from '../../scripts/builds.js';
import { scratch, startHost, until } from './host.js';
import { REFUSED, SURVIVED, WEIGHTS, cutAt, inTurn, pad, send, stallAt, starts, status } from './hub.js';
import { TINY } from './rig/paths.js';
import { completions } from './tiny.js';

const [{ prompt, ids }] = completions;

/** A user with an empty cache, for whom the weights of test/own meet these faults. */
async function unlucky(t, faults = () => []) {
  const own = scratch(t);
  const cache = scratch(t);
  cpSync(TINY, own, { recursive: true });
  pad(own);
  const site = await startHost(t, { repositories: { 'test/own': own, 'test/tiny': TINY } });
  site.faults.set(WEIGHTS, inTurn(...faults(own)));
  const env = {
    ...process.env,
    HF_ENDPOINT: site.hub,
    PHOTOFINISH_CACHE: cache,
    HF_HUB_DOWNLOAD_TIMEOUT: '3',
    NO_PROXY: '127.0.0.1',
  };
  const run = (...args) => promisify(execFile)(COMMAND, args, { env });
  const files = () =>
    readdirSync(cache, { recursive: true })
      .map((name) => join(cache, name))
      .filter((path) => statSync(path).isFile() && !path.endsWith('.lock'));
  /** Returns what it said meanwhile. */
  const assertWrites = async () => {
    const { stdout, stderr } = await run(
      'generate',
      '--model',
      'test/own',
      '--precision',
      'f32',
      '--max-tokens',
      '32',
      '--json',
      '--prompt',
      prompt,
    );
    assert.deepEqual(JSON.parse(stdout).ids, ids);
    return stderr;
  };
  return { site, own, env, run, assertWrites, file: (ending) => files().find((path) => path.endsWith(ending)), files };
}

// They mostly wait.
describe('the command', { concurrency: 4 }, () => {
  for (const [what, faults, resumes] of SURVIVED) {
    test(`comes through ${what}`, async (t) => {
      const { site, own, assertWrites, file, files } = await unlucky(t, () => faults);
      await assertWrites();
      // Each file has its pin, and nothing else is left.
      assert.deepEqual([starts(site).at(-1) > 4e6, files().length], [resumes, 2 * readdirSync(own).length]);
      assert.ok(readFileSync(file(WEIGHTS)).equals(readFileSync(join(own, WEIGHTS))));
    });
  }

  for (const [what, faults, cause] of REFUSED) {
    test(`names ${what}, and keeps none of it`, async (t) => {
      const { run, assertWrites, files } = await unlucky(t, faults);
      await assert.rejects(run('pull', 'test/own'), { code: 1, stderr: cause });
      assert.deepEqual(
        files().filter((path) => path.includes(WEIGHTS)),
        [],
      );
      await assertWrites();
    });
  }

  test('resumes after it was killed, and processes that run at once download the rest once', async (t) => {
    const { site, env, run, assertWrites, file } = await unlucky(t, () => [stallAt(5e6)]);
    env.HF_HUB_DOWNLOAD_TIMEOUT = '600';
    const killed = run('pull', 'test/own');
    await until(() => file('.partial')?.includes(WEIGHTS) && statSync(file('.partial')).size === 5e6);
    killed.child.kill('SIGKILL');
    await assert.rejects(killed);
    assert.match((await run('cache')).stdout, /5\.0 MB {2}test--own-\w+ \(unfinished\)/);
    await Promise.all([assertWrites(), assertWrites(), assertWrites()]);
    assert.deepEqual(starts(site), [0, 5e6 - 65_536]);
  });

  test('names a hub that asks for a long wait, and later goes on from there', async (t) => {
    const { site, run, assertWrites } = await unlucky(t, () => [cutAt(5e6), status(429, { 'retry-after': '3600' })]);
    await assert.rejects(run('pull', 'test/own'), { stderr: /limiting requests/ });
    await assertWrites();
    assert.ok(starts(site).at(-1) > 4e6);
  });

  test(
    'runs uncached, and says so, when the disk is full or the cache cannot be written',
    { skip: process.platform !== 'linux' },
    async (t) => {
      const { env, own, run, assertWrites, file } = await unlucky(t);
      await run('pull', 'test/own');
      const weights = file(WEIGHTS);
      await run('cache', 'clear');
      symlinkSync('/dev/full', `${weights}.partial`);
      assert.match(await assertWrites(), /is not kept for later runs/);
      env.PHOTOFINISH_CACHE = join(own, 'config.json');
      assert.match(await assertWrites(), /is not kept for later runs/);
      await assert.rejects(run('pull', 'test/own'), { code: 1, stderr: /could not be kept/ });
    },
  );

  test('downloads a file again in which a bit has flipped, or whose pin is wrong', async (t) => {
    const { site, assertWrites, file } = await unlucky(t);
    await assertWrites();
    writeFileSync(
      file(WEIGHTS),
      readFileSync(file(WEIGHTS)).map((byte, at) => byte ^ (at === 9.3e6)),
    );
    assert.match(await assertWrites(), /was damaged .+SHA-256/);
    writeFileSync(file(`${WEIGHTS}.pin`), '{"bytes":1,"sha256":""}');
    assert.match(await assertWrites(), /has replaced the stored one/);
    assert.doesNotMatch(await assertWrites(), /damaged/);
    assert.equal(site.downloads(WEIGHTS), 3);
  });

  test('lists and deletes what is stored', async (t) => {
    const { run, files } = await unlucky(t);
    const listed = async (...args) => JSON.parse((await run('cache', ...args, '--json')).stdout);
    for (const model of ['test/own', 'test/tiny']) await run('pull', model);
    const { models, bytes } = await listed();
    assert.deepEqual(
      models.map(({ name, complete }) => [name.slice(0, -17), complete]),
      [
        ['test--own', true],
        ['test--tiny', true],
      ],
    );
    assert.equal(
      bytes,
      files().reduce((sum, path) => sum + statSync(path).size, 0),
    );
    await assert.rejects(run('cache', 'remove', '..'), { stderr: /is not in the cache/ });
    assert.deepEqual((await listed('remove', 'test/own')).models, [models[1]]);
    assert.deepEqual([(await listed('remove', models[1].name)).models, files()], [[], []]);
  });

  test('writes nothing for a shard whose name leaves its folder', async (t) => {
    const { site, own, run, files } = await unlucky(t, () => Array(9).fill(status(404)));
    writeFileSync(join(own, `${WEIGHTS}.index.json`), '{}');
    for (const name of ['../out.safetensors', '/out.safetensors', '..\\out.safetensors']) {
      site.faults.set(`${WEIGHTS}.index.json`, send(JSON.stringify({ weight_map: { w: name } })));
      await assert.rejects(run('pull', 'test/own'), { stderr: /is not the name of a safetensors file beside it/ });
    }
    assert.deepEqual([files(), site.requests.filter(({ url }) => url.includes('out.'))], [[], []]);
  });
});
