// Records the page's first race, and the run that each lab opens on: real models, in Chromium on the CPU.
//
//   node scripts/record.js [race | LAB …]
//
// It needs dist/ from `trunk build --release`, and a quiet machine. Build again afterwards.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { chromium } from 'playwright-core';

import { openLab, runLab } from '../tests/browser/rig/lab.js';
import { catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launchOptions, race, saved, visit } from '../tests/browser/rig/visit.js';
import { ROOT } from './builds.js';
import { catalog, defaultModel, labs } from './catalog.js';

/** @typedef {import('playwright-core').BrowserContext} Context */
/** @typedef {Awaited<ReturnType<typeof startSite>>} Site */

const NAMES = ['race', ...labs().flatMap(({ name, idea }) => (idea ? [name] : []))];
const names = process.argv.length > 2 ? process.argv.slice(2) : NAMES;
if (!names.every((name) => NAMES.includes(name))) throw new Error(`Choose among ${NAMES.join(', ')}.`);

/**
 * The default model, and any other that the lab's usual lanes name.
 * @param {string} name
 */
function modelsOf(name) {
  const larger = `${catalogEntry(defaultModel()).larger}`;
  const lanes = labs().find((lab) => lab.name === name)?.choices[0][1] ?? '';
  const words = lanes.replace('LARGER', larger).split(/[ :;=]/);
  return catalog().filter(({ id }) => id === defaultModel() || words.includes(id));
}

/**
 * @param {string} name
 * @param {unknown} recording
 */
function write(name, recording) {
  writeFileSync(join(ROOT, `src/labs/recordings/${name}.json`), `${JSON.stringify(recording)}\n`);
}

/**
 * The first race warms the lanes up.
 * @param {Context} context
 * @param {Site} site
 */
async function recordRace(context, site) {
  const page = await visit(context, site);
  await race(page);
  await race(page);
  const file = JSON.parse(`${await saved(page, 'Save race')}`);
  file.parameters = file.parameters.filter((/** @type {string[]} */ [name]) => name !== 'hub');
  writeFileSync(join(ROOT, 'www/first-race.json'), `${JSON.stringify(file)}\n`);
  const gist = JSON.parse(await page.evaluate(() => `${localStorage.getItem('photofinish/v1/gist/race')}`));
  write('race', { device: file.device, day: file.recordedAt.slice(0, 10), runWith: '', gist, findings: null });
  return gist.headline;
}

/**
 * @param {Context} context
 * @param {Site} site
 * @param {string} lab
 */
async function recordLab(context, site, lab) {
  const page = await openLab(context, site, { lab });
  await runLab(page);
  const offered = await page.waitForFunction(() => Reflect.get(document.body, 'labRecording'));
  // A model that was made has addresses that are good only in that tab.
  const recording = JSON.parse((await offered.jsonValue()).replaceAll(/blob:[^"]+/g, ''));
  write(lab, recording);
  return recording.gist.headline;
}

for (const name of names) {
  const folders = modelsOf(name).map(({ id, repository }) => [repository, folderOf(id)]);
  const site = await startSite(Object.fromEntries(folders), { isolated: true });
  // Without a name, the profile is a temporary folder.
  const context = await chromium.launchPersistentContext('', launchOptions());
  try {
    console.log(`${name}: ${await (name === 'race' ? recordRace(context, site) : recordLab(context, site, name))}`);
  } finally {
    await context.close();
    site.close();
  }
}
