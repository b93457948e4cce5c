// The JavaScript API in Node.js, and through it the clients of OpenAI and of the AI SDK.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { Output, generateText, streamText } from 'ai';
import OpenAI from 'openai';
import { z } from 'zod';

import { compare, load } from '../../dist/embed.js';
import { SCHEMA, fits } from './example.js';
import { scratch, startHost } from './host.js';
import { DIST, FIXTURES, TINY } from './rig/paths.js';
import { command, completions } from './tiny.js';

const [{ prompt, ids }] = completions;
const messages = [{ role: 'user', content: 'Why?' }];

async function loaded(t, options) {
  const lane = await load(options);
  t.after(lane.dispose);
  return lane;
}

function chainOfReferences(length) {
  const link = (at) => ({ $ref: `#/$defs/d${at}` });
  const links = Array.from({ length }, (_, at) => [`d${at}`, link(at + 1)]);
  return { ...link(0), $defs: { ...Object.fromEntries(links), [`d${length}`]: { type: 'boolean' } } };
}

function chatLane(t) {
  const model = scratch(t);
  cpSync(TINY, model, { recursive: true });
  writeFileSync(
    join(model, 'chat_template.jinja'),
    '{% for one in messages %}{{ one.role }}: {{ one.content }} {% endfor %}',
  );
  return loaded(t, { model });
}

test('a folder, a GGUF file and a hub give the reference tokens, and an idle lane lets Node.js exit', async (t) => {
  const file = join(scratch(t), 'my model#1.gguf');
  const site = await startHost(t, { repositories: { 'test/tiny': TINY } });
  process.env.PHOTOFINISH_CACHE = scratch(t);
  t.after(() => delete process.env.PHOTOFINISH_CACHE);
  command('quantize --model TINY --precision f32 --out', file);
  for (const where of [{ model: TINY }, { model: file }, { model: 'test/tiny', hub: site.hub }])
    assert.deepEqual(
      (await (await loaded(t, { ...where, precision: 'f32' })).generate({ prompt, maxTokens: 32 })).ids,
      ids,
    );
  await assert.rejects(load({ model: './nowhere.gguf' }), /no file or folder \.\/nowhere\.gguf/);

  const script = `const { load } = await import('./api.js');
    console.log((await (await load({ model: process.argv[1] })).generate({ prompt: 'A', maxTokens: 3 })).stop);`;
  assert.equal(
    execFileSync('node', ['--input-type=module', '-e', script, TINY], {
      cwd: DIST,
      encoding: 'utf8',
      timeout: 120_000,
    }),
    'length\n',
  );
});

test('Node.js and the command share one cache of downloads', async (t) => {
  const site = await startHost(t, { repositories: { 'test/tiny': TINY } });
  Object.assign(process.env, { PHOTOFINISH_CACHE: scratch(t), HF_ENDPOINT: site.hub });
  t.after(() => ['PHOTOFINISH_CACHE', 'HF_ENDPOINT'].forEach((name) => delete process.env[name]));
  const options = { model: 'test/tiny', hub: site.hub, precision: 'f32' };
  await loaded(t, options);
  site.close();
  assert.deepEqual((await (await loaded(t, options)).generate({ prompt, maxTokens: 32 })).ids, ids);
  assert.deepEqual(
    command('generate --model test/tiny --precision f32 --max-tokens 32 --json --prompt', prompt).ids,
    ids,
  );
});

test('Node.js keeps a model’s rounded weights, and makes them again if they are damaged', async (t) => {
  const site = await startHost(t, { repositories: { 'test/tiny': TINY } });
  const cache = (process.env.PHOTOFINISH_CACHE = scratch(t));
  t.after(() => delete process.env.PHOTOFINISH_CACHE);
  const visit = async () => {
    const files = new Set();
    const lane = await loaded(t, { model: 'test/tiny', hub: site.hub, onProgress: ({ file }) => files.add(file) });
    return [(await lane.generate({ prompt, logprobs: true })).logprobs, files.has('model.safetensors')];
  };
  const [known] = await visit();
  await visit();
  assert.deepEqual(await visit(), [known, false]);
  const prepared = readdirSync(cache, { recursive: true }).find((name) => /prepared-[^.]+$/.test(name));
  writeFileSync(join(cache, prepared), readFileSync(join(cache, prepared)).fill(1, 5000, 5100));
  assert.deepEqual(
    [await visit(), await visit()],
    [
      [known, true],
      [known, false],
    ],
  );
  const listed = command('cache', '--json').models;
  assert.deepEqual(
    listed.map(({ complete }) => complete),
    [true],
  );
});

test('a lane in Node.js runs on threads, with the same tokens', async (t) => {
  const warn = t.mock.method(console, 'warn');
  const lane = await loaded(t, { model: TINY, precision: 'f32', threads: 2 });
  assert.deepEqual([(await lane.generate({ prompt, maxTokens: 32 })).ids, warn.mock.callCount()], [ids, 0]);
});

test('WebAssembly gives the command’s tokens and log-probabilities, in every precision', async (t) => {
  const set = join(scratch(t), 'set.txt');
  const model = join(FIXTURES, 'tiny-llama');
  const prompts = Array.from({ length: 30 }, (_, row) => `Row ${160 + row} is`);
  writeFileSync(set, prompts.join('\n'));
  const { tasks } = command(
    `eval --fast int8,int4,mxfp4 --max-tokens 24 --logprobs --json --set ${set} --model`,
    model,
  );
  for (const [index, precision] of ['int8', 'int4', 'mxfp4', 'f32'].entries()) {
    const lane = await loaded(t, { model, precision });
    // In another order than the command's, so that another part of each prompt has been read before.
    for (const { prompt, logprobs } of tasks.toReversed()) {
      const found = (await lane.generate({ prompt, maxTokens: 24, logprobs: true })).logprobs;
      const rounded = (all) => all.map(({ id, logprob }) => [id, logprob.toFixed(10)]);
      assert.deepEqual(rounded(found), rounded(logprobs[index]), `${precision}: ${prompt}`);
    }
  }
});

test('an answer that ends by itself validates, and a mistake is named', async (t) => {
  for (const model of [TINY, join(FIXTURES, 'tiny-llama')]) {
    const lane = await loaded(t, { model });
    for (let seed = 1; seed <= 40; seed++) {
      const { text, stop } = await lane.generate({
        prompt: 'A',
        schema: SCHEMA,
        temperature: 2,
        topK: 0,
        seed,
        maxTokens: 250,
      });
      assert.ok(stop === 'end' && fits(text), `${stop}: ${text}`);
    }
    assert.equal((await lane.generate({ prompt: 'A', schema: SCHEMA, maxTokens: 4 })).stop, 'length');
    for (const [options, cause] of [
      [{ schema: { properties: { n: { type: 'strin' } } } }, /field “n” cannot be followed \(type/],
      [{ schema: chainOfReferences(200) }, /more than 64 levels/],
      [{ schema: { minimum: `a${'é'.repeat(80)}` } }, /cannot be followed/],
      [{ schema: z.object({}) }, /must be a JSON Schema/],
      [{ choices: 'yes' }, /choices must be a list/],
      [{ choices: [] }, /choices must be a list/],
      [{ stop: [''] }, /is empty/],
      [{ logprobs: 21 }, /from 0 to 20/],
    ])
      await assert.rejects(lane.generate({ prompt: 'A', ...options }), cause);
    assert.ok(fits((await lane.generate({ prompt: 'A', schema: SCHEMA, maxTokens: 250 })).text));
    assert.match((await lane.generate({ prompt: 'A', schema: chainOfReferences(60) })).text, /true|false/);
  }
});

test('compare gives the figures of the command', async (t) => {
  const text = join(FIXTURES, 'story.txt');
  const file = join(scratch(t), 'm.gguf');
  command('quantize --model TINY --precision int4 --out', file);
  const sparse = join(scratch(t), 'sparse.gguf');
  command(`quantize --model ${join(FIXTURES, 'tiny-granitemoe')} --precision int8 --out`, sparse);
  for (const [flags, options] of [
    ['--model TINY --fast int4 --window 50 --unscored 3', { model: TINY, fast: 'int4', window: 50, unscored: 3 }],
    [`--model ${file} --reference TINY`, { model: file, reference: TINY }],
    [`--model ${file}`, { model: file }],
    [`--model ${sparse} --experts 1`, { model: sparse, experts: 1 }],
  ]) {
    const known = command(`compare ${flags} --json --text`, text);
    const found = await compare({ ...options, text: readFileSync(text, 'utf8').replaceAll('\n', '\r\n') });
    const rounded = (figures) =>
      JSON.stringify(figures, (_, value) => (typeof value === 'number' ? value.toPrecision(9) : value));
    assert.equal(
      rounded(found),
      rounded(known).replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    );
  }
  await assert.rejects(compare({ model: TINY, text: 'a' }), /too short/);
  await assert.rejects(compare({ model: TINY, text: 'some words', window: 1 }), /window must be/);
  await assert.rejects(compare({ model: TINY, text: 'some words', experts: 1 }), /needs a mixture of experts/);
});

/** A lane's fetch, and a signal that fires once a request has reached it. A timer could lose to a quick lane. */
function abortedOnTheWay(lane) {
  const controller = new AbortController();
  const fetch = (...request) => {
    const reply = lane.fetch(...request);
    controller.abort();
    return reply;
  };
  return { fetch, signal: controller.signal };
}

test('the client of OpenAI runs on a lane, streamed or not, with formats, usage and abort', async (t) => {
  const lane = await chatLane(t);
  const client = new OpenAI({ fetch: lane.fetch, apiKey: 'unused', baseURL: 'https://lane.invalid/any/v1' });
  const asked = { model: 'any', messages, max_completion_tokens: 12, temperature: 1, seed: 3 };
  const known = await lane.generate({
    messages,
    maxTokens: 12,
    temperature: 1,
    topK: 0,
    topP: 1,
    seed: 3,
    logprobs: 2,
  });
  const { choices, usage } = await client.chat.completions.create({ ...asked, logprobs: true, top_logprobs: 2 });
  assert.deepEqual(
    [choices[0].message.content, choices[0].finish_reason, usage.completion_tokens],
    [known.text, 'length', 12],
  );
  assert.deepEqual(
    choices[0].logprobs.content.map(({ top_logprobs }) => top_logprobs[1].logprob),
    known.logprobs.map(({ top }) => top[1].logprob),
  );
  const streamed = await client.chat.completions
    .stream({ ...asked, stream_options: { include_usage: true } })
    .finalChatCompletion();
  assert.deepEqual([streamed.choices[0].message.content, streamed.usage], [known.text, usage]);
  assert.ok(usage.prompt_tokens > 4 && usage.total_tokens === usage.prompt_tokens + 12);

  const response_format = { type: 'json_schema', json_schema: { name: 'thing', schema: SCHEMA } };
  const [formatted] = (await client.chat.completions.create({ model: 'any', messages, response_format })).choices;
  assert.ok(formatted.finish_reason === 'stop' && fits(formatted.message.content));
  const { text } = await lane.generate({ prompt, maxTokens: 16 });
  const stop = [...text].filter((letter) => letter < '~').at(-1);
  let pieces = '';
  for await (const { choices } of await client.completions.create({ model: 'any', prompt, stop, stream: true }))
    pieces += choices[0].text;
  assert.deepEqual(
    [pieces, (await client.completions.create({ model: 'any', prompt })).choices[0].text],
    [text.split(stop)[0], text],
  );
  assert.equal((await client.models.list()).data.length, 1);

  for (const [more, cause] of [
    [{ n: 2 }, /^400 The parameter n is not supported/],
    [{ tools: [{ type: 'function', function: { name: 'f' } }] }, /^400 This model has no way to call tools/],
    [{ top_p: 2, stream: true }, /^400 Top-p/],
    [{ messages: [{ role: 'user', content: 'é'.repeat(200) }], stream: true }, /^400 The prompt is too long/],
  ])
    await assert.rejects(client.chat.completions.create({ ...asked, ...more }), { status: 400, message: cause });
  await assert.rejects(client.embeddings.create({ model: 'any', input: 'a' }), { status: 404 });

  const long = { model: 'any', messages };
  const { fetch, signal } = abortedOnTheWay(lane);
  const pending = client.withOptions({ fetch }).chat.completions.create(long, { signal });
  await assert.rejects(pending, OpenAI.APIUserAbortError);
  for await (const chunk of await client.chat.completions.create({ ...long, stream: true })) if (chunk) break;
  const midway = new AbortController();
  const reply = await lane.fetch('/completions', {
    method: 'POST',
    body: JSON.stringify({ prompt, max_tokens: 200, stream: true }),
    signal: midway.signal,
  });
  midway.abort(new Error('Enough'));
  await assert.rejects(reply.text(), /Enough/);
  assert.equal((await client.chat.completions.create(asked)).choices[0].message.content, known.text);
});

test('the AI SDK runs on a lane, streamed or not, with a schema, usage and abort', async (t) => {
  const lane = await chatLane(t);
  const warn = t.mock.method(console, 'warn');
  const provider = createOpenAICompatible({
    name: 'lane',
    baseURL: 'https://lane.invalid/v1',
    fetch: lane.fetch,
    supportsStructuredOutputs: true,
  });
  const asked = { model: provider('any'), system: 'Brief', prompt: 'Why?', maxOutputTokens: 12 };
  const known = await lane.generate({ system: 'Brief', prompt: 'Why?', maxTokens: 12 });
  const whole = await generateText(asked);
  const stream = streamText(asked);
  assert.deepEqual([whole.text, await stream.text, await stream.finishReason], [known.text, known.text, 'length']);
  assert.deepEqual([whole.usage.outputTokens, (await stream.usage).outputTokens], [12, 12]);
  const schema = z.object({ kind: z.enum(['a', 'b']), isLate: z.boolean() });
  const { output } = await generateText({ ...asked, maxOutputTokens: 200, output: Output.object({ schema }) });
  assert.deepEqual(Object.keys(output), ['kind', 'isLate']);
  const { fetch, signal } = abortedOnTheWay(lane);
  const model = createOpenAICompatible({ name: 'lane', baseURL: 'https://lane.invalid/v1', fetch })('any');
  await assert.rejects(generateText({ ...asked, model, abortSignal: signal }), { name: 'AbortError' });
  assert.equal(warn.mock.callCount(), 0);
});

test('lane.fetch varies without a seed, takes what real clients send, and gives each token’s own bytes', async (t) => {
  const lane = await chatLane(t);
  const ask = async (more) => {
    const body = JSON.stringify({ messages, max_tokens: 24, temperature: 1, ...more });
    const reply = await (await lane.fetch('/chat/completions', { method: 'POST', body })).json();
    return reply.choices?.[0] ?? assert.fail(reply.error.message);
  };
  const differ = async (more) => (await ask(more)).message.content !== (await ask(more)).message.content;
  assert.deepEqual([await differ({}), await differ({ seed: -1 })], [true, true]);
  assert.equal(await differ({ seed: 1_800_000_000_000, top_k: -1, stop: '' }), false);
  await ask({ stop: [], messages: [{ role: 'assistant', content: null }, ...messages] });

  const format = (schema) => ({ type: 'json_schema', json_schema: { name: 'a', schema } });
  const { message, logprobs } = await ask({ logprobs: true, response_format: format({ const: 'é👍' }) });
  const bytes = logprobs.content.slice(0, -1).flatMap(({ bytes }) => bytes);
  assert.equal(Buffer.from(bytes).toString(), message.content);
  const broken = await ask({ response_format: format({ const: [1, 1], uniqueItems: true }) });
  assert.equal(broken.finish_reason, 'error');

  const begun = await lane.generate({ messages: [...messages, { role: 'assistant', content: 'It is' }] });
  assert.deepEqual(begun.ids, (await lane.generate({ prompt: 'user: Why? assistant: It is' })).ids);
});
