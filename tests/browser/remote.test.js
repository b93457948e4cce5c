// The remote lane: against a real llama-server, and against an endpoint that misbehaves.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { answer, event, piece, startEndpoint } from './endpoint.js';
import { RUN, needs, openHost, scratch, script, tag, until } from './host.js';
import { pull } from './rig/paths.js';
import { press, race, result, set } from './rig/visit.js';
import { GREEDY, assertAccessible, command, impatient, useBrowser } from './tiny.js';

const visitor = useBrowser();
const KEY = 'sk-not-a-real-key';

test(
  'a real llama-server writes what the local lane does, in a text and in a chat',
  { skip: needs('llama-server').skip || pull('smollm2-135m').skip },
  async (t) => {
    const file = join(scratch(t), 'model.gguf');
    const free = await startEndpoint(t);
    await free.close();
    command('quantize --model smollm2-135m --precision f32 --out', file);
    const flags = [
      '-m',
      file,
      '--host',
      '127.0.0.1',
      '--port',
      `${free.port}`,
      '--api-key',
      KEY,
      '-c',
      '256',
      '-t',
      '1',
      '-ngl',
      '0',
    ];
    const server = spawn('llama-server', flags, { stdio: 'ignore' });
    t.after(() => server.kill());
    await until(() =>
      fetch(`${free.url}/health`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );

    const prompt = 'The capital of France is';
    const page = await (await visitor(t)).open({ lanes: `remote@${free.url} f32`, prompt, 'max-tokens': '8' });
    await press(page, 'Race');
    await press(page, 'Send it');
    await assert.rejects(result(page), /HTTP 401. It needs a key/);
    await page.getByLabel('Lane 1 key').fill(KEY);
    const [remote] = (await race(page)).lanes;
    const local = (flags) =>
      command(`generate --model smollm2-135m --precision f32 --max-tokens 8 --json ${flags}`, prompt);
    assert.deepEqual([remote.text, remote.tokens, remote.stop], [local('--prompt').text, 8, 'length']);
    assert.ok(remote.ttftMs > 0 && remote.decodeTokensPerS > 0);
    assert.doesNotMatch(await page.locator('.note').textContent(), /did not count/);

    await set(page, { 'Repetition penalty': '1.8' });
    const penalized = local('--repetition-penalty 1.8 --prompt').text;
    assert.deepEqual([(await race(page)).lanes[0].text, penalized === remote.text], [penalized, false]);
    await set(page, { Temperature: '1' });
    await race(page);
    const slots = await (
      await fetch(new URL('/slots', free.url), { headers: { authorization: `Bearer ${KEY}` } })
    ).json();
    const { min_p, top_k, samplers } = slots
      .filter((slot) => slot.params)
      .sort((one, other) => other.id_task - one.id_task)[0].params;
    assert.deepEqual([min_p, top_k, samplers], [0, 40, ['penalties', 'temperature', 'top_p', 'top_k']]);

    await page.goto(page.url().replace('+f32', `+remote@${free.url}/chat/completions`).concat('&chat'));
    for (const lane of [1, 2]) await page.getByLabel(`Lane ${lane} key`).fill(KEY);
    await press(page, 'Race');
    await press(page, 'Send it');
    assert.deepEqual(
      (await result(page)).lanes.map(({ text }) => text),
      Array(2).fill(local('--chat --prompt').text),
    );
  },
);

test('it asks before it sends, and the key reaches the endpoint and nothing else', async (t) => {
  const { open, site, context, uncaught } = await visitor(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  const endpoint = await startEndpoint(t);
  const page = await open();
  for (const name of ['Compose lanes', 'Add a lane']) await press(page, name);
  await page.getByLabel('Lane 3 backend').selectOption('remote');
  for (const [label, value] of Object.entries({
    model: 'big',
    endpoint: endpoint.url,
    'service tier': 'priority',
    key: KEY,
  })) {
    await page.getByLabel(`Lane 3 ${label}`).fill(value);
  }
  await page.getByText(`Lane 3 sends your prompt to http://127.0.0.1:${endpoint.port}.`).waitFor();
  await press(page, 'Race');
  await press(page, 'Not now');
  assert.deepEqual(endpoint.asked, []);
  await press(page, 'Race');
  await press(page, 'Send it');
  const report = await result(page);
  const { ttftMs, decodeTokensPerS, lens, ...rest } = report.lanes[2];
  assert.deepEqual(rest, {
    model: 'big',
    precision: null,
    backend: 'remote',
    threads: null,
    tokens: 6,
    ids: [],
    text: '<b>One two three',
    stop: 'length',
    strategy: null,
    work: null,
    weightBytes: null,
  });
  assert.deepEqual([lens.meanKl, lens.firstDivergence, report.lens.tokens], [null, null, 32]);
  const sent = {
    url: '/v1/completions',
    key: `Bearer ${KEY}`,
    model: 'big',
    prompt: GREEDY.prompt,
    max_tokens: 32,
    temperature: 0,
  };
  assert.deepEqual(endpoint.asked, [
    { ...sent, service_tier: 'priority', stream: true, stream_options: { include_usage: true } },
  ]);
  assert.match(
    await page.locator('.verdict').last().textContent(),
    /^Over its whole answer, remote ran .+ f32 \(in one run\), and had its first token after/,
  );
  await assertAccessible(page);

  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Save race')]);
  const outputs = [
    readFileSync(await download.path(), 'utf8'),
    await context.storageState(),
    site.requests,
    await page.content(),
  ];
  // The usage counts two tokens a piece, and the first piece is left out.
  const times = JSON.parse(outputs[0]).lanes[2].tokens.map(({ atMs }) => atMs);
  assert.deepEqual([ttftMs, decodeTokensPerS], [times[0], 4000 / (times[2] - times[0])]);
  for (const name of ['Copy link', 'Copy embed code']) {
    await press(page, name);
    outputs.push(await page.evaluate(() => navigator.clipboard.readText()));
  }
  assert.ok(!JSON.stringify(outputs).includes(KEY) && outputs.at(-1).includes(`big:remote@${endpoint.url}#priority`));
  await press(page, 'Benchmark this device');
  await page.getByText('A remote lane only races. To do this').waitFor();
  assert.deepEqual(uncaught, []);
});

test('a key goes only to the origin that it was typed for', async (t) => {
  const { open } = await visitor(t);
  const first = await startEndpoint(t);
  const second = await startEndpoint(t);
  const page = await open({ lanes: `int8 remote@${first.url}` });
  const [key, address] = ['key', 'endpoint'].map((label) => page.getByLabel(`Lane 2 ${label}`));
  if (!(await address.isVisible())) await press(page, 'Compose lanes');
  await key.fill(KEY);
  for (const [{ url }, shown] of [
    [second, ''],
    [first, KEY],
  ]) {
    await address.fill(url);
    await page.getByText(`Lane 2 sends your prompt to ${new URL(url).origin}.`).waitFor();
    assert.equal(await key.inputValue(), shown);
    await press(page, 'Race');
    await press(page, 'Send it');
    await result(page);
  }
  assert.deepEqual(
    [first, second].map(({ asked }) => asked.map(({ key }) => key)),
    [[`Bearer ${KEY}`], [undefined]],
  );
});

test('in the widget, each fault of an endpoint shows its cause, and the next race is good', async (t) => {
  const { site, context, uncaught } = await visitor(t);
  const endpoint = await startEndpoint(t);
  const page = await openHost(t, context, script(site) + tag(site, { lanes: `int8 remote@${endpoint.url}` }));
  await page.getByText('A remote lane sends the prompt out').waitFor();
  await press(page, RUN);
  await page.getByLabel('Lane 2 key').fill(KEY);
  await press(page, 'Send it');
  await result(page);
  await page.getByLabel('Lane 2 key').press('Control+Enter');
  await result(page);
  const refuse = (status, message) => (response) =>
    response.writeHead(status).end(JSON.stringify({ error: { message } }));
  for (const [fault, cause] of [
    [refuse(401, `Bad key ${KEY}`), /HTTP 401. It needs a key.+“Bad key \[key\]”/],
    [(response) => response.writeHead(422).end('{"detail":[{"msg":"one"},{"msg":"two"}]}'), /HTTP 422.+“one; two”/],
    [(response) => response.writeHead(400).end('[{"error":{"message":"listed"}}]'), /HTTP 400.+“listed”/],
    [(response) => response.writeHead(503).end('Loading\n'), /HTTP 503.+“Loading”/],
    [(response) => response.setHeader('content-type', 'application/json').end('{"error":"full"}'), /stream.+“full”/],
    [refuse(429), /HTTP 429. It is limiting requests/],
    [(response) => response.end(`${piece('a')}data: {"cho`), /broke off its answer after piece 1/],
    [(response) => response.write(piece('a'), () => setTimeout(() => response.destroy(), 100)), /broke off/],
    [(response) => response.end(piece('a') + event({ error: 'overloaded' })), /broke off.+“overloaded”/],
    [(response) => response.end('data: <html>\n\n'), /not JSON/],
    [(response) => response.end(piece('a').repeat(100)), /far past Max tokens/],
    [(response) => response.setHeader('content-type', 'application/json').end('{}'), /did not answer with a stream/],
    [
      (response) => response.removeHeader('access-control-allow-origin') ?? response.end(),
      /CORS headers.+OLLAMA_ORIGINS/,
    ],
  ]) {
    endpoint.answer = fault;
    await assert.rejects(race(page), cause);
  }
  endpoint.answer = refuse(401, 'The key e was never issued');
  await page.getByLabel('Lane 2 key').fill('e');
  await assert.rejects(race(page), /It needs a key.+“The key \[key\] was never issued”/);
  const stalled = new Promise(
    (resolve) => (endpoint.answer = (response) => response.on('close', resolve).write(piece('stalled'))),
  );
  await press(page, 'Race');
  await page.getByText('stalled').waitFor();
  await press(page, 'Stop');
  await Promise.all([stalled, page.getByText('Stopped.').waitFor()]);

  endpoint.answer = (response) => answer(response, null);
  assert.equal((await race(page)).lanes[1].tokens, 3);
  assert.match(await page.locator('.note').textContent(), /did not count its tokens, so its speed is an estimate/);
  assert.deepEqual(uncaught, []);
});

test('a refusal’s hint is followed, reasoning stays apart, and a silence is named', async (t) => {
  const { open, site } = await visitor(t);
  const endpoint = await startEndpoint(t);
  site.faults.set('remote-worker.js', impatient);
  const page = await open({
    lanes: `int8 remote@${endpoint.url}`,
    temperature: '1',
    seed: '7',
    stop: 'END',
    schema: '{"type":"null"}',
  });
  const thought = event({ choices: [{ delta: { reasoning_content: 'Let me <b>see' } }] });
  endpoint.answer = (response) => {
    const { max_tokens, seed } = endpoint.asked.at(-1);
    const refusal = max_tokens ? 'Use max_completion_tokens' : seed && 'Unknown name "seed"';
    if (refusal) response.writeHead(400).end(JSON.stringify([{ error: { message: refusal } }]));
    else response.end(thought + piece('null', 'stop') + event({ usage: { completion_tokens: 5 } }));
  };
  await press(page, 'Race');
  await press(page, 'Send it');
  const { text, reasoning, tokens } = (await result(page)).lanes[1];
  assert.deepEqual([text, reasoning, tokens], ['null', 'Let me <b>see', 5]);
  const [{ seed }, , { max_completion_tokens, stop, response_format }] = endpoint.asked;
  assert.deepEqual(
    [seed, max_completion_tokens, stop, response_format.json_schema.schema],
    [7, 32, ['END'], { type: 'null' }],
  );
  assert.match(await page.locator('.note').textContent(), /refused the setting seed/);
  await page.getByText('Its reasoning').click();
  await page.getByText('Let me <b>see').waitFor();

  endpoint.answer = () => {};
  await assert.rejects(race(page), /silent for 30 s before its answer/);
  endpoint.answer = (response) => response.write(piece('a'));
  await assert.rejects(race(page), /silent for 30 s within its answer/);
  assert.equal(endpoint.asked.length, 5);
});

test('a lane that fails says so while another still waits, and an endpoint’s JSON is held to the schema', async (t) => {
  const failing = await startEndpoint(t);
  const silent = await startEndpoint(t);
  silent.answer = () => {};
  failing.answer = (response) => until(() => silent.asked.length).then(() => response.writeHead(500).end());
  const lanes = `remote@${silent.url} remote@${failing.url}`;
  const page = await (await visitor(t)).open({ lanes, schema: '{"type": "integer"}' });
  await press(page, 'Race');
  for (const { port } of [silent, failing]) {
    await page.locator('[role=alert]').getByText(`${port}`).waitFor();
    await press(page, 'Send it');
  }
  // The silent one would fail first in the lanes' order.
  await assert.rejects(result(page), /HTTP 500/);
  silent.answer = (response) => response.end(piece('7', 'stop'));
  failing.answer = (response) => response.end(piece('"seven"', 'stop'));
  assert.deepEqual(
    (await race(page)).lanes.map(({ stop }) => stop),
    ['end', 'invalid'],
  );
});
