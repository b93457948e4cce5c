// Times decoding with a schema beside plain decoding, through the JavaScript API in Chromium.
// Usage: node bench/schema.js [MODEL [ROUNDS]], after a release build.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT, catalogEntry, pull } from '../tests/browser/rig/paths.js';
import { startSite } from '../tests/browser/rig/site.js';
import { launch, listen } from '../tests/browser/rig/visit.js';

const [model = 'smollm2-135m', rounds = '20'] = process.argv.slice(2);
const example = (/** @type {string} */ name) => readFileSync(join(ROOT, 'docs/example', name), 'utf8');
const prompts = example('support-messages.jsonl')
  .trim()
  .split('\n')
  .map((row) => JSON.parse(row).prompt);
const schemas = {
  'the example’s': JSON.parse(example('schema.json')),
  // Nearly every token is allowed in a string, which is the most work for a mask.
  'free text': {
    type: 'object',
    properties: { reply: { type: 'string', minLength: 150, maxLength: 400 } },
    required: ['reply'],
  },
};

const site = await startSite({ [catalogEntry(model).repository]: pull(model).folder }, { isolated: true });
const browser = await launch();
const page = await listen(await browser.newContext(), `${site.page}example.html`);
console.log(
  '| Threads | Schema | Plain, tokens/s | With it | Ratio | Its range | First call, ms |\n|--:|---|--:|--:|--:|--:|--:|',
);
for (const threads of [1, 2]) {
  for (const [name, schema] of Object.entries(schemas)) {
    const { rates, setUpMs } = await page.evaluate(
      async ({ script, options, schema, prompts, rounds }) => {
        const lane = await (await import(script)).load(options);
        await lane.generate({ prompt: 'A', maxTokens: 16 });
        const began = performance.now();
        await lane.generate({ prompt: 'A', maxTokens: 1, schema });
        const setUpMs = performance.now() - began;
        const rates = /** @type {number[][]} */ ([]);
        for (let round = 0; round < rounds; round++) {
          const prompt = prompts[round % prompts.length];
          const held = await lane.generate({ prompt, schema, maxTokens: 32 });
          const plain = await lane.generate({ prompt, maxTokens: held.ids.length });
          if (plain.decodeTokensPerS)
            rates.push([plain.decodeTokensPerS, held.decodeTokensPerS, held.decodeTokensPerS / plain.decodeTokensPerS]);
        }
        lane.dispose();
        return { rates, setUpMs };
      },
      {
        script: `${site.page}api.js`,
        options: { model, hub: site.hub, backend: 'cpu', threads },
        schema,
        prompts,
        rounds: Number(rounds),
      },
    );
    const [plain, held, ratios] = [0, 1, 2].map((column) => rates.map((row) => row[column]).sort((a, b) => a - b));
    const median = (/** @type {number[]} */ sorted) => sorted[sorted.length >> 1];
    const range = `${ratios[0].toFixed(2)} to ${ratios.at(-1)?.toFixed(2)}`;
    console.log(
      `| ${[threads, name, median(plain).toFixed(1), median(held).toFixed(1), median(ratios).toFixed(2), range, setUpMs.toFixed(0)].join(' | ')} |`,
    );
  }
}
await browser.close();
site.close();
