// Several widgets on one page, and widgets that come and go.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import { RUN, openHost, script, tag, until } from './host.js';
import { SLOW } from './rig/slow.js';
import { result } from './rig/visit.js';
import { completions, useBrowser } from './tiny.js';

const visitor = useBrowser();

test('widgets share a download and its workers, take turns, and the last to go frees them', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const held = new Promise((resolve) =>
    site.faults.set('model.safetensors', (response, path) => resolve(() => response.end(readFileSync(path)))),
  );
  const page = await openHost(
    t,
    context,
    script(site) + [0, 1, 0].map((index) => tag(site, { prompt: completions[index].prompt })).join(''),
  );
  const widgets = await page.locator('photo-finish').all();
  for (const [index, widget] of widgets.entries()) {
    await widget.getByRole('button', { name: RUN }).click();
    await widget.getByText(index ? 'Waiting for another race' : 'Downloading model.safetensors').waitFor();
  }
  await widgets[2].getByRole('button', { name: 'Stop' }).click();
  await widgets[2].getByText('Stopped.').waitFor();
  await page.evaluate(() => {
    document.addEventListener(
      'result',
      ({ target }) => (window.unstarted ??= target.nextSibling.shadowRoot.querySelector('.written').textContent === ''),
    );
  });
  (await held)();
  for (const { ids } of completions.slice(0, 2)) assert.deepEqual((await result(page)).lanes[1].ids, ids);
  assert.deepEqual(
    [site.downloads('model.safetensors'), page.workers().length, await page.evaluate(() => window.unstarted)],
    [1, 2, true],
  );

  await widgets[0].evaluate((widget) => widget.parentNode.append(widget));
  assert.equal(await page.locator('.verdict').count(), 2);
  await page.evaluate(() =>
    [...document.querySelectorAll('photo-finish')].slice(1).forEach((widget) => widget.remove()),
  );
  assert.equal(page.workers().length, 2);
  await page.locator('photo-finish').evaluate((widget) => widget.remove());
  await until(() => page.workers().length === 0);
  assert.deepEqual(uncaught, []);
});

test('a widget that is removed at any moment of a race leaves nothing, and works when it is put back', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openHost(t, context, script(site) + tag(site, { autorun: '', 'max-tokens': '200' }));
  for (const phase of ['Starting', 'Loading', 'Racing', 'Comparing', 'Timing']) {
    await page.evaluate(async (words) => {
      const widget = (window.widget ??= document.querySelector('photo-finish'));
      widget.remove();
      await null;
      document.body.append(widget);
      await new Promise((resolve) => {
        const observer = new MutationObserver(
          () => widget.shadowRoot.textContent.includes(words) && resolve(observer.disconnect()),
        );
        observer.observe(widget.shadowRoot, { subtree: true, childList: true, characterData: true });
      });
      widget.remove();
    }, phase);
    await until(() => page.workers().length === 0);
  }
  await page.evaluate(() => document.body.append(window.widget));
  assert.deepEqual((await result(page)).lanes[1].ids.slice(0, 32), completions[0].ids);
  assert.deepEqual(uncaught, []);
});

test('50 widgets that come, race and go leave no worker, and no more memory than 10', SLOW, async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const page = await openHost(t, context, script(site));
  const devTools = await context.newCDPSession(page);
  const markup = tag(site, { autorun: '', 'max-tokens': '8' });
  const afterMore = async (count) => {
    await page.evaluate(
      async ({ count, markup }) => {
        for (let done = 0; done < count; done++) {
          document.body.innerHTML = markup;
          await new Promise((resolve) => document.addEventListener('result', resolve, { once: true }));
          document.body.replaceChildren();
          await new Promise((resolve) => setTimeout(resolve));
        }
        window.reports.length = 0;
      },
      { count, markup },
    );
    await until(() => page.workers().length === 0);
    await page.waitForTimeout(500);
    for (let pass = 0; pass < 3; pass++) await devTools.send('HeapProfiler.collectGarbage');
    const wasm = await page.evaluate(
      async (url) => (await (await import(url)).default()).memory.buffer.byteLength,
      `${site.page}photofinish-page.js`,
    );
    const { nodes, jsEventListeners } = await devTools.send('Memory.getDOMCounters');
    const { usedSize } = await devTools.send('Runtime.getHeapUsage');
    return { wasm, nodes, jsEventListeners, usedSize };
  };
  const early = await afterMore(10);
  const late = await afterMore(40);
  t.diagnostic(JSON.stringify({ early, late }));
  assert.deepEqual({ ...late, usedSize: 0 }, { ...early, usedSize: 0 });
  // The heap also holds code, which is compiled as it gets hot.
  assert.ok(late.usedSize < early.usedSize * 1.25);
  assert.deepEqual(uncaught, []);
});
