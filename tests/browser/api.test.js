// The JavaScript API, from another origin.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { SCHEMA, fits } from './example.js';
import { openHost, until } from './host.js';
import { command, completions, useBrowser } from './tiny.js';

const visitor = useBrowser();
const [{ prompt, ids }] = completions;

/** A page that has `load` and the options for tiny-gpt2 in f32. */
async function programmer(t) {
  const { site, context, uncaught, own } = await visitor(t);
  const page = await openHost(t, context, '');
  await page.evaluate(
    async ({ script, hub }) => {
      Object.assign(window, await import(script), { tiny: { model: 'test/tiny', precision: 'f32', hub } });
    },
    { script: `${site.page}embed.js`, hub: site.hub },
  );
  return { site, page, context, uncaught, own };
}

test('a lane loads with progress, streams the reference tokens, and ends with dispose', async (t) => {
  const { page, uncaught } = await programmer(t);
  const { answers, streamed, progress, backend, afterwards } = await page.evaluate(
    async (prompts) => {
      const progress = [];
      const streamed = [];
      const lane = await window.load({ ...window.tiny, onProgress: (step) => progress.push(step) });
      const answers = await Promise.all(
        prompts.map((prompt) => lane.generate({ prompt, maxTokens: 32, onToken: (token) => streamed.push(token) })),
      );
      const cut = lane.generate({ prompt: 'A' }).catch(String);
      lane.dispose();
      return {
        answers,
        streamed,
        progress,
        backend: lane.backend,
        afterwards: [await cut, await lane.generate({ prompt: 'A' }).catch(String)],
      };
    },
    [prompt, completions[1].prompt],
  );
  assert.deepEqual(Object.keys(answers[0]), ['ids', 'text', 'stop', 'ttftMs', 'decodeTokensPerS']);
  assert.deepEqual(
    [answers[0].ids, answers[1].ids, answers[0].stop, backend],
    [ids, completions[1].ids, 'length', 'cpu'],
  );
  assert.deepEqual(
    streamed.map(({ id }) => id),
    [...ids, ...completions[1].ids],
  );
  assert.equal(streamed.map(({ text }) => text).join(''), answers[0].text + answers[1].text);
  assert.deepEqual(progress[0], { file: 'config.json', origin: 'network', bytes: 0, total: null });
  for (const message of afterwards) assert.match(message, /has been disposed/);
  await until(() => page.workers().length === 0);
  assert.deepEqual(uncaught, []);
});

test('an abort, a bad option or a callback that throws fails one call, and the lane goes on', async (t) => {
  const { page } = await programmer(t);
  const { failures, heard, answer } = await page.evaluate(async (prompt) => {
    const lane = await window.load(window.tiny);
    const controller = new AbortController();
    const failures = [];
    let heard = 0;
    for (const options of [
      { prompt, maxTokens: 200, signal: controller.signal, onToken: () => ++heard === 3 && controller.abort() },
      { prompt, signal: AbortSignal.abort('early') },
      { prompt, onToken: () => JSON.parse('{') },
      { prompt, maxTokens: 0 },
      { prompt, temperature: -1 },
      { prompt: 'é'.repeat(200) },
      {},
    ]) {
      failures.push(await lane.generate(options).catch(String));
    }
    return { failures, heard, answer: await lane.generate({ prompt, maxTokens: 32 }) };
  }, prompt);
  const causes = [
    /^AbortError/,
    /^early$/,
    /^SyntaxError/,
    /Max tokens must be .+“0”\.$/,
    /Temperature must be/,
    /context holds 256/,
    /must be a string/,
  ];
  for (const [index, cause] of causes.entries()) assert.match(failures[index], cause);
  assert.deepEqual([heard, answer.ids], [3, ids]);
});

test('a load that fails or is aborted says why, and leaves no worker and no part of a download', async (t) => {
  const { page, site } = await programmer(t);
  for (const [options, cause] of [
    [{ precision: 'int7' }, /TypeError: Precision must be/],
    [{ backend: 'tpu' }, /auto, cpu, gpu or burn/],
    [{ threads: 0 }, /Threads must be/],
    [{ model: 'test/absent' }, /HTTP 404/],
  ]) {
    assert.match(
      await page.evaluate((options) => window.load({ ...window.tiny, ...options }).catch(String), options),
      cause,
    );
  }
  site.faults.set('model.safetensors', () => {});
  const failure = await page.evaluate(() => {
    const controller = new AbortController();
    const onProgress = ({ file }) => file === 'model.safetensors' && controller.abort();
    return window.load({ ...window.tiny, signal: controller.signal, onProgress }).catch(String);
  });
  assert.match(failure, /^AbortError/);
  await until(() => page.workers().length === 0);
  assert.deepEqual(await page.evaluate(() => caches.keys()), []);
});

test('a system prompt and the sampling settings give what the command gives, and so do messages', async (t) => {
  const { page, own } = await programmer(t);
  writeFileSync(
    join(own, 'chat_template.jinja'),
    '{% for one in messages %}{{ one.role }}: {{ one.content }} {% endfor %}',
  );
  const { answers, failures } = await page.evaluate(async () => {
    const lane = await window.load({ ...window.tiny, model: 'test/own' });
    const settings = { maxTokens: 24, temperature: 1.5, topK: 9, topP: 0.7, repetitionPenalty: 1.4, seed: 5 };
    const system = { role: 'system', content: 'Brief' };
    const user = { role: 'user', content: 'Why?' };
    const all = (calls) =>
      Promise.all(calls.map((call) => lane.generate({ ...settings, ...call }).then(({ ids }) => ids, String)));
    return {
      answers: await all([
        { prompt: 'Why?', system: 'Brief' },
        { messages: [system, user] },
        { messages: [user], system: 'Brief' },
      ]),
      failures: await all([
        { messages: [] },
        { messages: [user, { role: 'bot', content: '' }] },
        { messages: [user], prompt: 'A' },
        { messages: [system, user], system: 'A' },
        { prompt: 'A', system: 'A', chat: false },
        { prompt: 'A', topP: 2 },
      ]),
    };
  });
  const flags =
    '--precision f32 --max-tokens 24 --temperature 1.5 --top-k 9 --top-p 0.7 --repetition-penalty 1.4 --seed 5';
  const known = command(`generate ${flags} --chat --system Brief --prompt Why? --json --model`, own);
  assert.deepEqual(answers, Array(3).fill(known.ids));
  [/a list such as/, /Message 2 needs a role/, /not both/, /already begin/, /Remove chat: false/, /Top-p/i].forEach(
    (cause, index) => assert.match(failures[index], cause),
  );
});

test('an unknown option warns, and a call that waits for its turn aborts at once', async (t) => {
  const { page } = await programmer(t);
  const { warnings, ends } = await page.evaluate(async (prompt) => {
    const warnings = [];
    const ends = [];
    const controller = new AbortController();
    console.warn = (warning) => warnings.push(warning);
    const lane = await window.load({ ...window.tiny, quantize: true });
    await Promise.all(
      [
        { max_tokens: 3, onToken: () => controller.abort('late') },
        { signal: controller.signal },
        { signal: AbortSignal.abort('early') },
      ].map((options) =>
        lane.generate({ prompt, ...options }).then(
          ({ stop }) => ends.push(stop),
          (reason) => ends.push(reason),
        ),
      ),
    );
    return { warnings, ends };
  }, prompt);
  assert.deepEqual(ends, ['early', 'late', 'length']);
  assert.deepEqual(
    warnings.map((warning) => warning.split(',')[0]),
    ['load() has no option “quantize”', 'generate() has no option “max_tokens”'],
  );
});

test('it works from a worker, loads no page, and loads the code for schemas only for one', async (t) => {
  const { page, site, uncaught } = await programmer(t);
  const ask = (options) =>
    page.evaluate(
      ({ script, options }) => {
        const code = `const { load } = await import('${script}');
          postMessage(await (await load(${JSON.stringify(window.tiny)})).generate(${JSON.stringify(options)}).catch(String));`;
        const worker = new Worker(URL.createObjectURL(new Blob([code], { type: 'text/javascript' })), {
          type: 'module',
        });
        return new Promise((resolve, reject) =>
          Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: ({ message }) => reject(message) }),
        );
      },
      { script: `${site.page}embed.js`, options },
    );
  assert.deepEqual((await ask({ prompt, maxTokens: 32 })).ids, ids);
  assert.equal(site.downloads('json-schema_bg.wasm'), 0);
  assert.ok(fits((await ask({ prompt, schema: SCHEMA, maxTokens: 200 })).text));
  const loaded = ['json-schema_bg.wasm', 'photofinish-page_bg.wasm', 'model.safetensors'].map(site.downloads);
  assert.deepEqual([loaded, uncaught], [[1, 0, 1], []]);
});

test('progress moves while another tab downloads, and to the end of a cached file', async (t) => {
  const { page, site, context } = await programmer(t);
  const other = await context.newPage();
  await other.goto(page.url());
  let send;
  site.faults.set('model.safetensors', (response, path) => {
    const bytes = readFileSync(path);
    let at = 0;
    response.writeHead(200, { 'content-length': bytes.length });
    send = (count) => response[count ? 'write' : 'end'](bytes.subarray(at, count && (at += count)));
  });
  const first = page.evaluate(() => window.load(window.tiny).then(() => {}));
  await until(() => send);
  const second = other.evaluate(
    async ({ script, hub }) => {
      window.steps = [];
      const onProgress = (step) => step.file === 'model.safetensors' && window.steps.push(step);
      await (await import(script)).load({ model: 'test/tiny', precision: 'f32', hub, onProgress });
      return window.steps;
    },
    { script: `${site.page}api.js`, hub: site.hub },
  );
  await until(() => (send(100), other.evaluate(() => window.steps?.length > 1)));
  send();
  const [, steps] = await Promise.all([first, second]);
  const [{ origin, bytes, total }, next] = steps;
  assert.ok(origin === 'network' && bytes < next.bytes && next.bytes < total);
  assert.deepEqual(
    [steps.at(-1), site.downloads('model.safetensors')],
    [{ file: 'model.safetensors', origin: 'cache', bytes: total, total }, 1],
  );
});
