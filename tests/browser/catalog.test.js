// The other real models, on threads: the teacher, and a chat model.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { FIXTURES, pull } from './rig/paths.js';
import { startSite } from './rig/site.js';
import { INTERVAL, launch, press, race, set, visit } from './rig/visit.js';

const answers = (model) => JSON.parse(readFileSync(join(FIXTURES, `${model}.json`), 'utf8'));
const [student, teacher, chatter] = ['distilgpt2', 'gpt2', 'smollm2-135m'].map(pull);

async function open(t, repositories, query) {
  const site = await startSite(repositories, { isolated: true });
  const browser = await launch();
  t.after(() => browser.close().finally(site.close));
  return visit(await browser.newContext(), site, { temperature: '0', 'max-tokens': '32', ...query });
}

test('student against teacher', { skip: student.skip || teacher.skip }, async (t) => {
  const known = ['distilgpt2', 'gpt2'].map((model) => answers(model).completions[0]);
  const repositories = { 'distilbert/distilgpt2': student.folder, 'openai-community/gpt2': teacher.folder };
  const page = await open(t, repositories, { prompt: known[0].prompt });
  await press(page, 'Student against teacher');
  await page.getByText('downloads its weights and tokenizer, 549 MB,').waitFor();
  const { lanes, lens } = await race(page);
  assert.deepEqual([lanes[0].ids, lanes[1].ids], [known[0].ids, known[1].ids]);
  assert.ok(lens.meanKl > 0.1 && lens.meanKl < 2, `${lens.meanKl}`);
  assert.match(
    await page.locator('.verdict').textContent(),
    new RegExp(`^DistilGPT2 ran .* GPT-2${INTERVAL}, with 1\\.5× smaller weights`),
  );
});

test('choosing Chat races SmolLM2 through its own template', { skip: chatter.skip }, async (t) => {
  const page = await open(t, { 'HuggingFaceTB/SmolLM2-135M-Instruct': chatter.folder });
  const { messages, ids } = answers('smollm2-135m').chats[1];
  await press(page, 'Chat');
  await set(page, { 'System prompt': messages[0].content, Prompt: messages[1].content });
  assert.deepEqual((await race(page)).lanes[1].ids, ids);
});
