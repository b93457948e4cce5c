// Times an assistant with two tools and a long system prompt, in Chromium on the CPU: its first visit, a call with
// another system prompt in between, and return visits.
//
//   node bench/assistant.js [MODEL]
//
// It needs dist/ from `trunk build --release`, and the command.

import { cpus } from 'node:os';

import { chromium } from 'playwright-core';

import { catalogEntry, folderOf } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launchOptions } from '../tests/browser/rig/visit.js';
import { TOOLS, prose } from './inputs.js';
import { markdown, spread } from './peers/results.js';

const model = process.argv[2] ?? 'granite-4.0-350m';
const asked = {
  system: `You help visitors. Background: ${prose(450)}`,
  prompt: 'What is the weather in Oslo?',
  tools: TOOLS,
};
const other = { system: 'You translate into French.', prompt: 'Good morning', maxTokens: 4 };

const site = await startSite({ [catalogEntry(model).repository]: folderOf(model) }, { isolated: true });
// Without a name, the profile is a temporary folder.
const context = await chromium.launchPersistentContext('', launchOptions());

/**
 * Loads a lane in a new tab, and asks it each request.
 * @param {import('../www/embed.js').GenerateOptions[]} requests
 */
async function visit(requests, storePrompts = true) {
  const page = await context.newPage();
  await page.goto(`${site.page}frame.html`);
  const job = { script: `${site.page}embed.js`, options: { model, hub: site.hub, storePrompts }, requests };
  const found = await page.evaluate(async ({ script, options, requests }) => {
    let began = performance.now();
    const lane = await (await import(script)).load(options);
    const loadMs = performance.now() - began;
    const answers = [];
    for (const request of requests) {
      let firstMs = 0;
      began = performance.now();
      const { ids } = await lane.generate({ ...request, onToken: () => (firstMs ||= performance.now() - began) });
      answers.push({ firstMs, ids: ids.join() });
    }
    return { loadMs, answers };
  }, job);
  await page.close();
  return found;
}

try {
  const { answers } = await visit([asked, other, asked]);
  const [stored, unstored] = /** @type {Awaited<ReturnType<typeof visit>>[][]} */ ([[], []]);
  for (let round = 0; round < 3; round++) {
    stored.push(await visit([asked]));
    unstored.push(await visit([asked], false));
  }
  const firsts = (/** @type {typeof stored} */ visits) => visits.map((one) => one.answers[0]);
  if (![answers[2], ...firsts(stored), ...firsts(unstored)].every(({ ids }) => ids === answers[0].ids))
    throw new Error('The tokens differ.');
  const waits = (/** @type {typeof stored} */ visits) => spread(firsts(visits).map(({ firstMs }) => firstMs));
  const lines = [
    ['First token, on a return visit with storePrompts: false', waits(unstored)],
    ['First token, on a return visit', waits(stored)],
    ['First token, after a call with another system prompt', spread([answers[2].firstMs])],
    ['Loading the stored model', spread(stored.map(({ loadMs }) => loadMs))],
  ];
  console.log(`${cpus()[0].model}. The tokens are the same.\n\n${markdown([model, 'ms'], 1, lines)}`);
} finally {
  await context.close();
  site.close();
}
