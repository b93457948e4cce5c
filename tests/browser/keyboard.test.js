// Every screen by keyboard alone.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { LABS } from '../../www/generated/labs.js';
import { RUN, openHost, script, tag } from './host.js';
import { tabAndEnter, tabFaults } from './rig/keyboard.js';
import { openLab } from './rig/lab.js';
import { listen, result } from './rig/visit.js';
import { useBrowser } from './tiny.js';

const visitor = useBrowser();
const button = (page, name) => page.getByRole('button', { name, disabled: false }).last();
const untilFocused = (page) => page.waitForFunction(() => document.activeElement !== document.body);

for (const width of [360, 1280]) {
  test(`${width} px wide, Tab reaches every control of the race, in view and with a mark`, async (t) => {
    const { open, context, site } = await visitor(t, { viewport: { width, height: 740 } });
    const first = await listen(context, site.page);
    await first.locator('#prompt').waitFor();
    assert.deepEqual(await tabFaults(first), []);

    const page = await open({ lanes: 'int4 int8 f32', set: 'A\nB' });
    await tabAndEnter(button(page, /^Race$/));
    await result(page);
    await tabAndEnter(button(page, 'Run the test set'));
    await page.getByText('2 of 2 prompts answered').waitFor();
    await tabAndEnter(button(page, 'Browse the catalog'));
    for (const summary of await page.locator('details:not([open]) > summary:visible').elementHandles())
      await summary.press('Enter');
    assert.deepEqual(await tabFaults(page), []);
  });
}

test('Tab reaches every lab and each of its controls, and Enter runs one', async (t) => {
  const { site, context } = await visitor(t);
  const page = await openLab(context, site, { model: 'test/tiny' });
  assert.deepEqual(await tabFaults(page), []);
  for (const [index, { name, question, action }] of LABS.entries()) {
    await tabAndEnter(page.locator('.tabs a').nth(index + 1));
    await page.getByRole('heading', { name: question }).waitFor();
    if (name === 'speculation') {
      await tabAndEnter(button(page, action));
      await page.locator('.lab[data-state=done]').waitFor();
    }
    assert.deepEqual(await tabFaults(page), [], name);
  }
});

test('a control that goes away hands the focus to its neighbour, on the page and in a widget', async (t) => {
  const { open, site, context } = await visitor(t);
  const page = await open({ lanes: 'int4 int8 f32' });
  await button(page, 'Compose lanes').press('Enter');
  await button(page, /^Remove lane/).press('Enter');
  await button(page, 'Add a lane').waitFor();
  await untilFocused(page);
  await button(page, /^Race$/).press('Enter');
  await result(page);
  await page.locator('.candidates button:not([aria-disabled])').last().press('Enter');
  await result(page);
  await untilFocused(page);

  const host = await openHost(t, context, script(site) + tag(site));
  await tabAndEnter(button(host, RUN));
  await result(host);
  assert.deepEqual(await tabFaults(host), []);
});
