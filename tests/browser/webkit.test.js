// The page, the widget, storage and the API in WebKit, which is the engine of Safari and of every iPhone.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';

import { html, script, startHost, tag, withOwnCopy } from './host.js';
import { WEIGHTS, pad, status } from './hub.js';
import { DIST, TINY } from './rig/paths.js';
import { sendFile } from './rig/site.js';
import { WEBKIT, needsEngine, raceIn } from './rig/unattended.js';
import { GREEDY, completions, prepend } from './tiny.js';

const [{ ids, prompt }] = completions;
const OPTIONS = needsEngine(WEBKIT);
const repositories = { 'test/tiny': TINY };

/** Runs the body of an async function that has `api`, and `answer` for the tokens of a lane with these options. */
async function runApp(site, body) {
  const page = html(`<script type="module">
    import * as api from '${site.page}api.js';
    async function answer(options) {
      const lane = await api.load({ hub: '${site.hub}', precision: 'f32', ...options });
      return (await lane.generate(${JSON.stringify({ prompt, maxTokens: 32 })}).finally(lane.dispose)).ids;
    }
    const detail = await (async () => { ${body} })().catch((error) => error.message);
    document.dispatchEvent(new CustomEvent('result', { detail }));
  </script>`);
  return (await raceIn(WEBKIT, site, site.origin, page)).report;
}

test('WebKit runs the page, on one thread where it is isolated and can share no memory', OPTIONS, async (t) => {
  const site = await startHost(t, { repositories, hasServiceWorker: true });
  const unshared = 'delete self.SharedArrayBuffer';
  site.faults.set('worker.js', prepend(unshared));
  const url = `${site.page}?${new URLSearchParams({ ...GREEDY, hub: site.hub, autorun: '' })}`;
  const noting = `document.addEventListener('result', ({ detail }) => (detail.isIsolated = crossOriginIsolated))`;
  const page = `${readFileSync(join(DIST, 'index.html'), 'utf8')}<script>${unshared}; ${noting}</script>`;
  const { report } = await raceIn(WEBKIT, site, url, page);
  assert.deepEqual([report.lanes[1].ids, report.lanes.map((lane) => lane.threads)], [ids, [1, 1]]);
  assert.deepEqual([report.isIsolated, site.downloads(WEIGHTS)], [true, 1]);
});

test('WebKit runs the widget from another origin', OPTIONS, async (t) => {
  const site = await startHost(t, { repositories });
  const host = await startHost(t);
  const { report } = await raceIn(WEBKIT, host, host.origin, html(script(site) + tag(site, { autorun: '' })));
  assert.deepEqual([report.lanes[1].ids, site.downloads(WEIGHTS)], [ids, 1]);
});

test('WebKit stores a model and its prepared weights, and the API lists and removes it', OPTIONS, async (t) => {
  const own = withOwnCopy(t);
  const { length } = pad(own);
  const site = await startHost(t, { repositories: { 'test/own': own } });
  const report = await runApp(
    site,
    `const model = 'test/own';
    const answers = [await answer({ model }), await answer({ model })];
    const [plain] = await api.storedModels();
    const quantized = [await answer({ model, precision: 'int8' }), await answer({ model, precision: 'int8' })];
    const [prepared] = await api.storedModels();
    return { answers, plain, quantized, prepared, left: [await api.removeModel(plain.model), await caches.keys()] };`,
  );
  const { answers, plain, quantized, prepared, left } = report;
  assert.deepEqual([answers, quantized?.[0], left], [[ids, ids], quantized?.[1], [true, []]], JSON.stringify(report));
  assert.ok(plain.complete && plain.bytes > length && prepared.bytes > plain.bytes + 100_000);
  assert.equal(site.downloads(WEIGHTS), 1);
});

/** A CDN that serves the weights to any origin. It notes the method and the token of each request. */
async function startCdn(t, answersPreflights) {
  const requests = [];
  const cdn = createServer((request, response) => {
    requests.push([request.method, request.headers.authorization]);
    response.setHeader('access-control-allow-origin', '*');
    if (request.method !== 'OPTIONS') return sendFile(response, join(TINY, WEIGHTS));
    response.writeHead(answersPreflights ? 204 : 403, { 'access-control-allow-headers': 'authorization' }).end();
  }).listen(0, '127.0.0.1');
  await once(cdn, 'listening');
  t.after(() => cdn.close().closeAllConnections());
  return { url: `http://127.0.0.1:${cdn.address().port}/${WEIGHTS}`, requests };
}

test(
  'WebKit takes a gated model from a CDN that answers preflights, and names one that does not',
  OPTIONS,
  async (t) => {
    const cdns = { willing: await startCdn(t, true), gated: await startCdn(t, false), open: await startCdn(t, false) };
    const names = Object.keys(cdns);
    const site = await startHost(t, { repositories: Object.fromEntries(names.map((name) => [`test/${name}`, TINY])) });
    site.faults.set(WEIGHTS, (response) => {
      const name = names.find((name) => response.req.url.includes(`/${name}/`));
      const isAllowed = name === 'open' || response.req.headers.authorization === 'Bearer hf_1';
      (isAllowed ? status(302, { location: cdns[name].url }) : status(401))(response);
    });
    const [willing, gated, open] = await runApp(
      site,
      `const ask = (name) => answer({ model: 'test/' + name, token: 'hf_1' }).catch((error) => error.message);
    return Promise.all(${JSON.stringify(names)}.map(ask));`,
    );
    assert.deepEqual([willing, open], [ids, ids]);
    assert.match(gated, /Safari.+open them from your device/);
    assert.ok(Object.values(cdns).every(({ requests }) => requests.length && requests.every(([, token]) => !token)));
  },
);
