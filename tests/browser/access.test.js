// The page by keyboard, by screen reader, in the dark and on a phone.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { press, race, result } from './rig/visit.js';
import { assertAccessible, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();

for (const [colorScheme, width] of [
  ['light', 1280],
  ['dark', 1280],
  ['light', 320],
  ['dark', 390],
]) {
  test(`${colorScheme}, ${width} px wide: no axe violation, no sideways scroll, and nothing jumps`, async (t) => {
    const { open } = await visitor(t, { colorScheme, viewport: { width, height: 800 } });
    const page = await open({ temperature: '0.8', 'max-tokens': '120' });
    await page.locator('.settings summary').click();
    await assertAccessible(page);
    await race(page);
    await assertAccessible(page);

    await page.evaluate(() => {
      window.tops = new Set();
      const note = () =>
        window.tops.add([...document.querySelectorAll('.lane, .quality')].map((e) => e.offsetTop).join());
      note();
      new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
    });
    await race(page);
    assert.equal(await page.evaluate(() => window.tops.size), 1);

    for (const name of ['The ladder', 'Compose lanes']) await press(page, name);
    await race(page);
    await press(page, 'Measure mxfp4');
    await page.getByText('The most is Layer').waitFor();
    await page.getByRole('textbox', { name: 'Test set' }).fill('Once upon a time\nA');
    await page.getByRole('button', { name: 'Run the test set', disabled: false }).click();
    await page.getByText('2 of 2 prompts answered').waitFor();
    await page.getByRole('button', { name: 'Benchmark this device', disabled: false }).click();
    await page.getByText(/^[1-9]\d* of 24$/).waitFor();
    await page.keyboard.press('Escape');
    await press(page, 'Chat');
    await assertAccessible(page);
  });
}

test('the keyboard picks an example and starts a race, and the verdict is announced', async (t) => {
  const page = await (await visitor(t)).open({ prompt: 'x' });
  await page.getByRole('button', { name: 'Compose lanes' }).focus();
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  assert.equal(await page.locator('#prompt').inputValue(), completions[0].prompt);
  await page.locator('#prompt').focus();
  for (const keys of ['Control+Enter', 'Meta+Enter']) {
    await page.keyboard.press(keys);
    const report = await result(page);
    assert.deepEqual([report.prompt, report.lanes[1].ids], [completions[0].prompt, completions[0].ids]);
  }
  assert.match(await page.getByRole('status').first().textContent(), /^Rounded to 8 bits .+ in quality\.int8 ran/);
});
