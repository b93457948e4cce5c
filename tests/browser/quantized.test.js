// A reference that is itself quantized shows no cost of quantizing, and leads to the original.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { openHost } from './host.js';
import { drop, press, race, result } from './rig/visit.js';
import { assertAccessible, command, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const verdict = async (page) => (await page.locator('.verdict').allTextContents()).join(' ');

/** Writes m.gguf in int4 into a folder, as if it had been made from test/tiny on the hub. */
function quantize(folder) {
  const file = join(folder, 'm.gguf');
  command('quantize --model TINY --precision int4 --out', file);
  // The new name is as long as the old one.
  const bytes = readFileSync(file);
  bytes.write('test/origin', bytes.indexOf('./tiny-gpt2'));
  return bytes;
}

test('a quantized file against itself has no quality figure, and one press races it against its original', async (t) => {
  const { open, own, uncaught } = await visitor(t, { viewport: { width: 360, height: 740 } });
  const page = await open();
  await drop(page, { 'm.gguf': quantize(own) });
  const alone = await race(page);
  assert.deepEqual(alone.quantizedReference, { format: 'int4', sourceModel: 'test/origin' });
  assert.deepEqual([alone.lens.sameWeights, alone.lens.meanKl, alone.lens.top1Agreement], [true, null, null]);
  assert.match(await verdict(page), /no quality figure.*itself quantized \(int4\).*made from test\/origin/);
  assert.doesNotMatch(await page.locator('main').innerText(), /\d nats|same top token \d/i);
  await assertAccessible(page);
  await page.getByText('there is no error left to find').waitFor();
  assert.equal(await page.getByRole('button', { name: 'Measure int4' }).count(), 0);

  await press(page, 'Race against the original, test/origin');
  const { lanes, lens, quantizedReference } = await result(page);
  assert.deepEqual(
    [lanes[0].model, lanes[1].ids, quantizedReference, lens.sameWeights],
    ['m.gguf', completions[0].ids, null, false],
  );
  assert.ok(lens.meanKl > 0.001, `${lens.meanKl}`);
  assert.doesNotMatch(await verdict(page), /itself quantized/);
  assert.deepEqual(uncaught, []);
});

test('a reference that is quantized as it loads is named too', async (t) => {
  const page = await (await visitor(t)).open({ lanes: 'int4 int8' });
  const { quantizedReference, lens } = await race(page);
  assert.deepEqual(
    [quantizedReference, lens.sameWeights, lens.meanKl > 0],
    [{ format: 'int8', sourceModel: null }, false, true],
  );
  assert.match(await verdict(page), /itself quantized \(int8\)/);
});

test('the widget says so, and offers the original', async (t) => {
  const { site, context, own } = await visitor(t);
  writeFileSync(join(own, 'm.gguf'), quantize(own));
  const tag = `<photo-finish hub="${site.hub}" model="test/own/m.gguf" prompt="Once" max-tokens="8" autorun></photo-finish>`;
  const page = await openHost(t, context, `<script type="module" src="${site.page}embed.js"></script>${tag}`);
  assert.equal((await result(page)).lens.meanKl, null);
  assert.match(await verdict(page), /itself quantized \(int4\)/);
  assert.match(
    await page.locator('photo-finish [part=frame]').innerText(),
    /Mean KL divergence\n–\nboth lanes hold the same weights/,
  );
  await press(page, 'Race against the original, test/origin');
  assert.ok((await result(page)).lens.meanKl > 0.001);
});
