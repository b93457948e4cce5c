// Markup stays text wherever it comes from, and a prompt stays on the device.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { piece, startEndpoint } from './endpoint.js';
import { RUN, openHost, script, tag } from './host.js';
import { openLab, runLab } from './rig/lab.js';
import { FIXTURES } from './rig/paths.js';
import { drop, listen, press, race, result } from './rig/visit.js';
import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const MARKUP = `"'><x-bad onclick=x>&amp;`;

/** It is on show, as text, and nowhere as an element. */
async function assertText(page, markup = MARKUP) {
  await page.getByText(markup).filter({ visible: true }).first().waitFor();
  assert.equal(await page.locator('x-bad, q').count(), 0);
}

test('markup in a prompt, an answer and a model’s name stays text in the race, the lens, the history and a replay', async (t) => {
  const { open } = await visitor(t);
  const endpoint = await startEndpoint(t);
  endpoint.answer = (response) => response.end(piece(`${MARKUP} said`, 'stop'));
  const page = await open({ prompt: `${MARKUP} asked`, lanes: `remote@${endpoint.url} f32` });
  await drop(page, { [`${MARKUP}.gguf`]: readFileSync(join(FIXTURES, 'tiny-llama-v1.gguf')) });
  await press(page, 'Race');
  await press(page, 'Send it');
  await result(page);
  for (const ending of [' asked', ' said', '.gguf']) await assertText(page, MARKUP + ending);
  await page.getByText('Races kept on this device').click();
  await press(page, 'Open');
  for (const ending of [' asked', ' said', '.gguf'])
    await page
      .locator('.replay')
      .getByText(MARKUP + ending)
      .first()
      .waitFor();
  await assertText(page);
});

test('markup in a model’s metadata stays text', async (t) => {
  const page = await (await visitor(t)).open();
  const file = readFileSync(join(FIXTURES, 'tiny-llama-v1.gguf'));
  file.write('<q>x>', file.indexOf('llama'));
  await drop(page, { 'm.gguf': file });
  await assert.rejects(race(page), /“<q>x>” architecture/);
  await assertText(page, '<q>x>');
});

test('markup in a link stays text in the page, the frame and a lab', async (t) => {
  const { site, context } = await visitor(t);
  for (const [path, names] of [
    ['', ['model', 'lanes', 'preset', 'hub', 'seed']],
    ['frame.html', ['model', 'prompt', 'backend']],
    ['labs.html', ['lab', 'model']],
  ]) {
    for (const name of names) {
      const page = await listen(
        context,
        `${site.page}${path}?${new URLSearchParams({ hub: site.hub, ...(path === 'labs.html' && { lab: 'speculation' }), [name]: name === 'hub' ? 'x:<x-bad>' : '<x-bad>' })}${name === 'prompt' ? '' : '&autorun'}`,
      );
      await assertText(page, '<x-bad>');
      await page.close();
    }
  }
  const lab = await openLab(context, site, {
    lab: 'best-of',
    model: 'test/tiny',
    set: JSON.stringify({ prompt: MARKUP, expected: MARKUP }),
  });
  await runLab(lab);
  await assertText(lab);
});

test('without a remote lane, no request carries a prompt: in the page, a test set, the widget or a lab', async (t) => {
  const { site, context, open } = await visitor(t);
  const sent = [];
  context.on('request', (request) =>
    sent.push(
      request
        .allHeaders()
        .catch(() => ({}))
        .then((headers) => JSON.stringify([request.url(), request.postData(), headers])),
    ),
  );
  const page = await listen(
    context,
    `${site.page}?model=test/tiny&hub=${site.hub}&lanes=int8;route=f32,f32#prompt=secret`,
  );
  await race(page);
  await page.locator('#test-set').fill('secret');
  await press(page, 'Run the test set');
  await page.getByRole('button', { name: /CSV/ }).waitFor();
  const widget = await openHost(t, context, script(site) + tag(site, { prompt: 'secret' }));
  await press(widget, RUN);
  await result(widget);
  await runLab(
    await listen(context, `${site.page}labs.html?lab=speculation&model=test/tiny&hub=${site.hub}#prompt=secret`),
  );
  const all = await Promise.all(sent);
  assert.ok(all.some((request) => request.includes('model.safetensors')));
  assert.deepEqual(
    all.filter((request) => request.includes('secret')),
    [],
  );

  // A prompt in the query reaches the page's own server, as any address does, and goes no further.
  await race(await open({ prompt: 'secret', model: 'test/llama' }));
  const carriers = site.requests.filter((request) => JSON.stringify(request).includes('secret'));
  assert.deepEqual(
    carriers.map(({ url }) => site.origin + url.split('?')[0]),
    [site.page],
  );
});
