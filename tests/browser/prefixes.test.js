// A long system prompt is read once: not again after another prompt, and not on a return visit.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const SYSTEM = 'The keeper answers briefly. '.repeat(9);

/** Opens a page whose model has a chat template. Each call of the result is a visit with a new lane. */
async function visits(t) {
  const { open, site, own } = await visitor(t);
  writeFileSync(
    join(own, 'chat_template.jinja'),
    '{% for one in messages %}{{ one.role }}: {{ one.content }}\n{% endfor %}',
  );
  const page = await open();
  const visit = (options, prompt) =>
    page.evaluate(
      async ({ options, asked }) => {
        const { load } = await import('./embed.js');
        const lane = await load(options);
        const { logprobs } = await lane.generate(asked);
        await lane.generate({ prompt: 'A', maxTokens: 1 });
        lane.dispose();
        return logprobs;
      },
      {
        options: { model: 'test/own', hub: site.hub, ...options },
        asked: { system: SYSTEM, prompt, maxTokens: 8, logprobs: true },
      },
    );
  /** Runs `work` on each stored prefix, in the page. */
  const prefixes = (work) =>
    page.evaluate(async (source) => {
      const found = [];
      for (const name of await caches.keys()) {
        const cache = await caches.open(name);
        for (const key of await cache.keys())
          if (key.url.includes('/prefix/')) found.push(await (0, eval)(source)(cache, key));
      }
      return found;
    }, String(work));
  return { visit, prefixes };
}

const digest = async (cache, key) => {
  const hash = await crypto.subtle.digest('SHA-256', await (await cache.match(key)).arrayBuffer());
  return `${key.url.split('/prefix/')[1]} ${new Uint8Array(hash).join()}`;
};

for (const backend of ['cpu', 'gpu'])
  test(`on the ${backend}, a return visit gives the same answer, and nothing of the user’s is stored`, async (t) => {
    const { visit, prefixes } = await visits(t);
    const unstored = await visit({ backend, storePrompts: false }, 'Why?');
    assert.deepEqual(await prefixes(digest), []);
    const ids = (answer) => answer.map(({ id }) => id);
    const first = await visit({ backend }, 'Why?');
    assert.deepEqual(ids(first), ids(unstored));
    const stored = await prefixes(digest);
    assert.equal(stored.length, 1);
    assert.deepEqual(await visit({ backend }, 'Why?'), first);

    await prefixes((cache, key) => cache.delete(key));
    await visit({ backend }, 'A secret');
    assert.deepEqual(await prefixes(digest), stored);

    await prefixes(async (cache, key) => {
      const bytes = new Uint8Array(await (await cache.match(key)).arrayBuffer());
      await cache.put(key, new Response(bytes.fill(7, 100, 900)));
    });
    assert.deepEqual(await visit({ backend }, 'Why?'), first);
  });
