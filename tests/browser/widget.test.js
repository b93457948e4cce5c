// <photo-finish> on another origin than its script: its poster, its attributes, its looks and its faults.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';

import { readLanes } from '../../www/embed/lanes.js';
import { RUN, openHost, script, tag, until } from './host.js';
import { DIST, FIXTURES, ROOT } from './rig/paths.js';
import { ISOLATION } from './rig/site.js';
import { press, race, result } from './rig/visit.js';
import { GREEDY, assertAccessible, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const SAVED = { replay: '/under/a/path/first-race.json' };

const setAttributes = (page, attributes) =>
  page
    .locator('photo-finish')
    .evaluate((widget, all) => Object.entries(all).forEach((one) => widget.setAttribute(...one)), attributes);

test('until the reader asks, a page pays under 10 kB, and is told the size of the download', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openHost(
    t,
    context,
    script(site) + tag(site) + tag(site, { model: undefined, preset: 'teacher' }),
  );
  for (const size of ['0.6 MB', '904 MB']) await page.getByText(`The first race downloads ${size}`).waitFor();
  const fetched = new Set(
    site.requests.filter(({ method }) => method === 'GET').map(({ url }) => url.split('/under/a/path/').at(-1)),
  );
  assert.deepEqual(
    [...fetched].filter((name) => !/\.(js|css)$/.test(name)),
    [],
  );
  const bytes = [...fetched].reduce((sum, name) => sum + gzipSync(readFileSync(join(DIST, name))).length, 0);
  assert.ok(bytes < 10_000, `${bytes}`);

  await page.getByRole('button', { name: RUN }).first().press('Enter');
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
  assert.equal(await page.evaluate(() => document.activeElement.shadowRoot.activeElement.type), 'submit');
  assert.deepEqual(uncaught, []);
});

test('the poster knows the presets as the page does', async (t) => {
  const { open } = await visitor(t);
  const [, known] = /only (.+?)\./.exec(await race(await open({ preset: '?' })).catch(String));
  for (const preset of known.split(', ')) {
    const shown = await (await open({ preset, model: '' })).locator('.lane h2 > :last-child').allTextContents();
    const lanes = readLanes(new URLSearchParams({ preset })).local.map(
      ({ model, precision }) => `${model}, ${precision}`,
    );
    assert.deepEqual(
      shown.map((text) => text.toLowerCase().replace(/reference: |-/g, '')),
      lanes,
    );
  }
});

test('autorun waits until the widget is in view', async (t) => {
  const { site, context } = await visitor(t);
  const page = await openHost(
    t,
    context,
    `${script(site)}<div style="height: 4000px"></div>${tag(site, { autorun: '' })}`,
  );
  await page.getByText('The first race downloads').waitFor();
  assert.equal(site.downloads('photofinish-page_bg.wasm'), 0);
  await page.locator('photo-finish').scrollIntoViewIfNeeded();
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
});

test('attributes change while it is live, also in the middle of a race', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openHost(t, context, script(site) + tag(site, { autorun: '' }));
  await result(page);
  await setAttributes(page, { lanes: 'f32, int4@cpu, test/llama:int8', reference: '1', prompt: completions[1].prompt });
  const { lanes } = await result(page);
  assert.deepEqual(
    lanes.map((lane) => `${lane.model} ${lane.precision}`),
    ['test/tiny f32', 'test/tiny int4', 'test/llama int8'],
  );
  assert.deepEqual([lanes[0].ids, lanes[0].lens], [completions[1].ids, null]);

  site.faults.set('model.safetensors', () => {});
  await setAttributes(page, { lanes: 'f32 test/own:f32' });
  await page.getByText('Downloading model.safetensors').waitFor();
  await setAttributes(page, { lanes: 'f32 int8', prompt: '<img src=x onerror=alert(1)>' });
  assert.equal((await result(page)).lanes.length, 2);
  assert.equal(await page.locator('.given').first().textContent(), '<img src=x onerror=alert(1)>');
  assert.deepEqual(uncaught, []);
});

const policy = (site, workers) =>
  `default-src 'none'; script-src ${site.origin} 'wasm-unsafe-eval'; worker-src ${workers} ${site.origin}; style-src ${site.origin}; connect-src ${site.origin}`;

test('it races under the policy that the docs give', async (t) => {
  const { site, context } = await visitor(t);
  const documented = /Content-Security-Policy: ([^`]+)/.exec(readFileSync(join(ROOT, 'docs/embedding.md'), 'utf8'))[1];
  assert.equal(documented.replace(/\s+/g, ' ').trim(), policy({ origin: 'https://example.org' }, 'blob:'));
  const complaints = [];
  context.on(
    'console',
    (message) => message.text().includes('Content Security Policy') && complaints.push(message.text()),
  );
  const headers = { 'content-security-policy': policy(site, 'blob:') };
  const page = await openHost(
    t,
    context,
    script(site) + tag(site, { ...GREEDY, replay: site.origin + SAVED.replay }),
    headers,
  );
  await press(page, RUN);
  assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
  assert.deepEqual(complaints, []);
});

test('on an isolated host it has threads', async (t) => {
  const { site, context } = await visitor(t);
  await context.addInitScript(() => Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 }));
  const { lanes } = await result(await openHost(t, context, script(site) + tag(site, { autorun: '' }), ISOLATION));
  assert.deepEqual([lanes[1].threads, lanes[1].ids], [2, completions[0].ids]);
});

const withoutCors = (response, path) =>
  response.removeHeader('access-control-allow-origin') ?? response.end(readFileSync(path));

for (const [what, { attributes, file, fault = withoutCors, headers }, cause] of [
  ['an unknown preset', { attributes: { preset: 'best' } }, /no preset called “best”.+correct it in the tag/],
  ['an unknown backend', { attributes: { backend: 'tpu' } }, /auto, cpu, gpu or burn, not “tpu”/],
  ['an unknown lane', { attributes: { lanes: 'int7 f32' } }, /not “int7”/],
  ['an unknown model', { attributes: { model: 'gpt9' } }, /no model called “gpt9”/],
  ['a length of zero', { attributes: { 'max-tokens': '0' } }, /Max tokens must be .+ not “0”/],
  ['a reference that is no lane', { attributes: { reference: '7' } }, /from 1 to 2, not “7”/],
  ['a batch that is too wide', { attributes: { lanes: 'int8;batch=17 f32' } }, /from 1 to 16, not “17”/],
  ['a top-p above 1', { attributes: { 'top-p': '2' } }, /top-p/i],
  ['a word for a number', { attributes: { 'max-tokens': 'many' } }, /Max tokens must be/],
  [
    'a blocked worker',
    { attributes: { autorun: '' }, headers: (site) => policy(site, '') },
    /worker did not load.+worker-src must allow blob:/,
  ],
  [
    'blocked WebAssembly',
    { attributes: { autorun: '' }, headers: (site) => `script-src ${site.origin}` },
    /did not load.+'wasm-unsafe-eval'/,
  ],
  ['a hub without CORS', { attributes: { autorun: '' }, file: 'config.json' }, /must also send CORS headers/],
  [
    'a module without CORS',
    { attributes: { autorun: '' }, file: 'photofinish-page_bg.wasm' },
    /did not load.+CORS headers/,
  ],
  ['a replay without CORS', { attributes: SAVED, file: 'first-race.json' }, /Could not reach.+CORS headers/],
  [
    'a replay that is cut short',
    { attributes: SAVED, file: 'first-race.json', fault: (response) => response.end('{"format"') },
    /cut short/,
  ],
]) {
  test(`${what} shows its cause in the widget, and the host carries on`, async (t) => {
    const { site, context, uncaught } = await visitor(t);
    site.faults.set(file, fault);
    const own = { ...attributes, replay: attributes.replay && site.origin + attributes.replay };
    const page = await openHost(
      t,
      context,
      script(site) + tag(site, own),
      headers && { 'content-security-policy': headers(site) },
    );
    assert.match(await page.locator('.error').textContent(), cause);
    assert.deepEqual(uncaught, []);
    if (headers) return;
    site.faults.clear();
    await page.locator('main').evaluate((main, fresh) => (main.innerHTML = fresh), tag(site, { autorun: '' }));
    assert.deepEqual((await result(page)).lanes[1].ids, completions[0].ids);
  });
}

test('a replay names its device, keeps its pace, and hands its settings to the race', async (t) => {
  const { site, context } = await visitor(t);
  const saved = JSON.parse(readFileSync(join(FIXTURES, 'race-v1.json'), 'utf8'));
  for (const lane of saved.lanes) lane.tokens.forEach((token, index) => (token.atMs = 60_000 * (index + 1)));
  site.faults.set('first-race.json', (response) => response.end(JSON.stringify(saved)));
  await context.clock.install();
  const page = await openHost(
    t,
    context,
    `${script(site)}<photo-finish hub="${site.hub}" replay="${site.origin}${SAVED.replay}"></photo-finish>`,
  );
  await page.getByText(`A recording. Recorded in ${saved.device}`).waitFor();
  await press(page, 'Play again');
  await context.clock.fastForward(210_000);
  const written =
    saved.given +
    saved.lanes[0].tokens
      .slice(0, 3)
      .map(({ text }) => text)
      .join('');
  await until(async () => (await page.locator('.answer').first().textContent()) === written);
  assert.equal(site.downloads('photofinish-page_bg.wasm'), 0);
  await press(page, RUN);
  assert.deepEqual((await result(page)).lanes[1].ids, saved.report.lanes[1].ids);
});

for (const width of [320, 760]) {
  test(`in a column of ${width} px it fits, follows the host's scheme and theme, and has no axe violation`, async (t) => {
    const { site, context } = await visitor(t);
    const style = `<style>main { width: ${width}px } .dark { color: #ddd; background: #111 } ::part(answer) { height: 77px }</style>`;
    const page = await openHost(
      t,
      context,
      style + script(site) + tag(site) + tag(site, { replay: site.origin + SAVED.replay }) + tag(site),
    );
    await page.getByText('A recording.').waitFor();
    await page.getByRole('button', { name: RUN }).first().click();
    await result(page);
    const computed = (selector, name) =>
      page
        .locator(selector)
        .first()
        .evaluate((one, name) => getComputedStyle(one)[name], name);
    for (const [name, background] of [
      ['', 'rgb(255, 255, 255)'],
      ['dark', 'rgb(22, 26, 33)'],
    ]) {
      await page.locator('body').evaluate((body, name) => (body.className = name), name);
      await until(async () => (await computed('.frame', 'backgroundColor')) === background);
      await assertAccessible(page);
    }
    const spill = (frames) => frames.map((frame) => frame.scrollWidth - frame.clientWidth);
    assert.deepEqual(await page.locator('.frame, .lane').evaluateAll(spill), Array(7).fill(0));
    await page.locator('main').evaluate((main) => main.style.setProperty('--photofinish-lane-1', 'rgb(1, 2, 3)'));
    assert.deepEqual(
      [await computed('.run', 'backgroundColor'), await computed('.answer', 'height')],
      ['rgb(1, 2, 3)', '77px'],
    );
  });
}

test('the iframe form races, and asks before it contacts a foreign hub', async (t) => {
  const { site, context } = await visitor(t);
  const other = await visitor(t);
  const address = `${site.page}frame.html?${new URLSearchParams({ ...GREEDY, hub: other.site.hub, autorun: '' })}`;
  const page = await openHost(t, context, `<iframe title="Race" src="${address}" width="600" height="700"></iframe>`, {
    'content-security-policy': "script-src 'none'",
  });
  const allow = page.frameLocator('iframe').getByRole('button', { name: 'Allow download' });
  await allow.waitFor();
  assert.deepEqual(other.site.requests, []);
  await allow.click();
  assert.deepEqual((await result(page.frames()[1])).lanes[1].ids, completions[0].ids);
});
