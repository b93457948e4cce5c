// The page, the widget and the API in Firefox.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { html, script, startHost, tag } from './host.js';
import { DIST, TINY } from './rig/paths.js';
import { FIREFOX, needsEngine, raceIn } from './rig/unattended.js';
import { GREEDY, completions, prepend } from './tiny.js';

const [{ ids, prompt }] = completions;
const OPTIONS = needsEngine(FIREFOX);
const repositories = { 'test/tiny': TINY };

/** Makes a worker collect garbage while each worker of its own is starting. */
const LITTER = `self.Worker = class extends Worker {
  constructor(...options) {
    super(...options);
    for (let turn = 0; turn < 30; turn++) setTimeout(() => new ArrayBuffer(1 << 26), turn);
  }
}`;

test(
  'Firefox runs the page with threads on a plain host, also if it collects garbage as they start',
  OPTIONS,
  async (t) => {
    const site = await startHost(t, { repositories, hasServiceWorker: true });
    site.faults.set('worker.js', prepend(LITTER));
    const url = `${site.page}?${new URLSearchParams({ ...GREEDY, hub: site.hub, autorun: '' })}`;
    const page = readFileSync(join(DIST, 'index.html'), 'utf8');
    const { report } = await raceIn(FIREFOX, site, url, page);
    assert.deepEqual([report.lanes[1].ids, report.lanes.map((lane) => lane.threads)], [ids, [4, 4]]);
  },
);

test('Firefox runs the widget from another origin, in the scheme of its host', OPTIONS, async (t) => {
  const site = await startHost(t, { repositories });
  const host = await startHost(t);
  const page = html(`<style>body { color: white }</style>${script(site)}${tag(site, { autorun: '' })}`);
  const { report, scheme } = await raceIn(FIREFOX, host, host.origin, page);
  assert.deepEqual([report.lanes[1].ids, scheme], [ids, 'dark']);
});

test('Firefox runs the API in a worker, also if it collects garbage as the lanes start', OPTIONS, async (t) => {
  const site = await startHost(t, { repositories });
  const options = JSON.stringify({ model: 'test/tiny', hub: site.hub, precision: 'f32', backend: 'cpu' });
  const app = `import { load } from '${site.page}api.js';
    ${LITTER};
    const answer = async () => (await (await load(${options})).generate(${JSON.stringify({ prompt, maxTokens: 32 })})).ids;
    Promise.all([answer(), answer(), answer()]).then(postMessage, (error) => postMessage(error.message));`;
  site.pages.set('/app.js', { html: app, headers: { 'content-type': 'text/javascript' } });
  const page = html(`<script>
    window.app = new Worker('/app.js', { type: 'module' });
    app.onmessage = ({ data }) => document.dispatchEvent(new CustomEvent('result', { detail: data }));
  </script>`);
  const { report } = await raceIn(FIREFOX, site, site.origin, page);
  assert.deepEqual(report, [ids, ids, ids]);
});
