// What a link or an attribute gives is followed, or else named at once. The iframe gets the same.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { openHost, script, startHost, tag, until } from './host.js';
import { openLab } from './rig/lab.js';
import { copied, listen, press, race, result } from './rig/visit.js';
import { GREEDY, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();

test('a bad link is named before anything is pressed, and so is a parameter without an effect', async (t) => {
  const { site, context, open } = await visitor(t);
  const lab = (query) => openLab(context, site, query);
  const widget = (attributes) => openHost(t, context, script(site) + tag(site, attributes));
  for (const [show, query, said] of [
    [open, { lanes: 'int8,int7' }, 'not “int7”'],
    [open, { 'max-tokens': '0' }, 'not “0”'],
    [open, { reference: '7' }, 'not “7”'],
    [open, { max_tokens: '7' }, '“max_tokens” has no effect'],
    [lab, { lab: 'batching', set: 'a' }, '“set” has no effect'],
    [lab, { lab: 'speculation', lanes: 'f32;batch=2' }, 'needs a lane such as f32;draft=int8'],
    [lab, { lab: 'refine', lanes: 'int7' }, 'not “int7”'],
    [lab, { lab: 'batching', lanes: 'f32 int8' }, 'only the first of “lanes”'],
    [widget, { set: 'a' }, '“set” has no effect'],
    [widget, { lab: 'refine' }, '“prompt” has no effect'],
    [widget, { lab: 'batching', 'max-tokens': '0' }, 'not “0”'],
  ]) {
    const page = await show(query);
    await page.getByText(said).waitFor();
    await page.close();
  }
});

test('a model’s name with a space or a comma survives a link', async (t) => {
  const { open, context } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const page = await open({ lanes: 'remote@http://127.0.0.1:9/v1 f32' });
  const name = 'My model, v2';
  await press(page, 'Compose lanes');
  await page.getByLabel('Lane 1 model').fill(name);
  const linked = await listen(context, await copied(page, 'Copy link'));
  await press(linked, 'Compose lanes');
  assert.deepEqual(
    [await linked.getByLabel('Lane 1 model').inputValue(), await linked.locator('.lane-row').count()],
    [name, 2],
  );
});

test('a changed fragment is followed in a lab and in the frame', async (t) => {
  const { site, context } = await visitor(t);
  const lab = await openLab(context, site, { lab: 'batching' });
  await lab.evaluate(() => (location.hash = 'prompt=Changed'));
  assert.equal(await lab.locator('#prompt').inputValue(), 'Changed');
  const frame = await listen(context, `${site.page}frame.html?colour=red#prompt=First`);
  await frame.getByText('“colour=red” has no effect here.').waitFor();
  await frame.evaluate(() => (location.hash = 'prompt=Changed'));
  await frame.getByText('Changed').waitFor();
});

test('the iframe races in a sandbox, and follows a dark page', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const frame = (query = {}) =>
    `<iframe title="Race" sandbox="allow-scripts allow-same-origin" width="700" height="900"
      src="${site.page}frame.html?${new URLSearchParams({ ...GREEDY, hub: site.hub, ...query })}"></iframe>`;
  const scheme = (page) => page.frameLocator('iframe').locator('.frame').getAttribute('data-scheme');
  const isDark = (page) => until(async () => (await scheme(page)) === 'dark');

  site.pages.set('/docs/', { html: `<!doctype html><style>.dark { color: #ddd; background: #111 }</style>${frame()}` });
  const page = await listen(context, `${site.origin}/docs/`);
  const inner = page.frames()[1];
  await press(inner, 'Run on my device');
  await result(inner);
  assert.deepEqual((await race(inner)).lanes[1].ids, completions[0].ids);
  assert.equal(await scheme(page), 'light');
  await page.evaluate(() => (document.body.className = 'dark'));
  await isDark(page);
  await isDark(await openHost(t, context, frame({ scheme: 'dark' })));
  assert.deepEqual(uncaught, []);
});

test('a poster says whether its model is stored, and shows a URL’s file name and precision', async (t) => {
  const { site, context } = await visitor(t);
  const host = await startHost(t);
  const url = `${site.hub}/test/a-rather-long-name/resolve/main/small.gguf?token=secret`;
  host.pages.set('/docs/', { html: script(site) + tag(site) + tag(site, { lanes: `${url}:int4 f32` }) });
  const page = await listen(context, `${host.origin}/docs/`);
  assert.deepEqual(
    await page
      .locator('.poster')
      .last()
      .waitFor()
      .then(() => page.locator('.tag').allTextContents()),
    ['int8', 'f32', 'int4 small.gguf', 'f32 test/tiny'],
  );
  await page.getByText('The first race downloads 0.6 MB').waitFor();
  await page.getByRole('button', { name: 'Run on my device' }).first().click();
  await result(page);
  await page.getByText('test/tiny is stored on this device').waitFor();
  await page.reload();
  await page.getByText('The model is stored on this device.').waitFor();
});
