// Runs a lab on real models, in Chromium on the CPU. It prints the findings, and how soon Stop acts.
//
//   node bench/labs.js --lab NAME [--choice LABEL] [--screenshots FOLDER]
//
// --choice is one of the lab's ready-made lanes, such as "Beside both sizes". The default is the first.
// It needs dist/ from `trunk build --release`. The command downloads the models that the lab asks for.

import { join } from 'node:path';
import { parseArgs } from 'node:util';

import { chromium } from 'playwright-core';

import { labs } from '../scripts/catalog.js';
import { openLab, runLab } from '../tests/browser/rig/lab.js';
import { catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launchOptions } from '../tests/browser/rig/visit.js';
import { markdown, spread } from './peers/results.js';

const NAMES = ['experts', 'diffusion'];

const { values: options } = parseArgs({
  options: { lab: { type: 'string' }, choice: { type: 'string' }, screenshots: { type: 'string' } },
});
const { lab = '', screenshots } = options;
if (!NAMES.includes(lab)) throw new Error(`--lab is one of ${NAMES.join(', ')}.`);
const choices = new Map(labs().find(({ name }) => name === lab)?.choices);
const lanes = choices.get(options.choice ?? [...choices.keys()][0]);
if (!lanes) throw new Error(`--choice is one of ${[...choices.keys()].join(', ')}.`);

/**
 * Runs in the page. Starts the lab again, and returns the milliseconds from Stop until it is idle.
 * @param {Element} lab
 * @param {number} afterMs
 */
async function timeStop(lab, afterMs) {
  const sleep = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const buttons = () => [...lab.querySelectorAll('button')];
  buttons()
    .find((button) => button.matches('.primary'))
    ?.click();
  await sleep(afterMs);
  if (lab.getAttribute('data-state') !== 'busy') throw new Error('The lab ended before Stop.');
  const pressed = performance.now();
  buttons()
    .find((button) => button.textContent === 'Stop')
    ?.click();
  while (lab.getAttribute('data-state') === 'busy') await sleep(1);
  return performance.now() - pressed;
}

const models = new Set(lanes.split(' ').map((lane) => lane.split(':')[0]));
const folders = [...models].map((model) => [catalogEntry(model).repository, folderOf(model)]);
const site = await startSite(Object.fromEntries(folders), { isolated: true });
// Without a name, the profile is a temporary folder.
const context = await chromium.launchPersistentContext('', launchOptions());
try {
  const page = await openLab(context, site, { lab, lanes, backend: 'cpu' });
  const began = performance.now();
  console.log(`${await runLab(page)}\n\nIt took ${((performance.now() - began) / 1000).toFixed(0)} s.\n`);
  for (const table of await page.getByRole('table').all()) {
    const [headings, ...lines] = await table
      .getByRole('row')
      .evaluateAll((rows) =>
        rows.map((row) =>
          [...row.children].map((cell) => /** @type {HTMLElement} */ (cell).innerText.replace(/\s+/g, ' ')),
        ),
      );
    console.log(markdown(headings, 1, lines));
  }
  for (const width of screenshots ? [1200, 375] : []) {
    await page.setViewportSize({ width, height: 800 });
    await page.screenshot({ path: join(`${screenshots}`, `${lab}-${width}.png`), fullPage: true });
  }
  const waits = [];
  for (const afterMs of [400, 900, 1700, 2900, 4300, 6100])
    waits.push(await page.locator('.lab').evaluate(timeStop, afterMs));
  console.log(`From Stop to an idle lab: ${spread(waits, 0)} ms`);
} finally {
  await context.close();
  site.close();
}
