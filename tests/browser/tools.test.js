// Whole loops of tool calls on a real model, through the API and the clients that people use.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { HumanMessage } from '@langchain/core/messages';
import { tool as chainTool } from '@langchain/core/tools';
import { ChatOpenAI } from '@langchain/openai';
import { Output, generateText, stepCountIs, streamText, tool } from 'ai';
import OpenAI from 'openai';
import { z } from 'zod';

import { load } from '../../dist/embed.js';
import { scratch } from './host.js';
import { pull } from './rig/paths.js';
import { command } from './tiny.js';

const granite = pull('granite-4.0-350m');
const QUESTION = 'What is the weather in Oslo?';
const FORECAST = '17 degrees and sunny';
const DESCRIPTION = 'Get the current weather in a city';
const city = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] };
const tools = [
  { type: 'function', function: { name: 'get_weather', description: DESCRIPTION, parameters: city } },
  { type: 'function', function: { name: 'get_time', description: 'Get the current time in a city', parameters: city } },
];
const OSLO = { name: 'get_weather', arguments: { city: 'Oslo' } };
const withoutIds = (calls) => calls.map(({ name, arguments: given }) => ({ name, arguments: given }));

describe('granite-4.0-350m', { skip: granite.skip }, () => {
  let lane, connection;
  before(async () => {
    lane = await load({ model: granite.folder });
    connection = { fetch: lane.fetch, apiKey: 'unused', baseURL: 'https://lane.invalid/v1' };
  });
  after(() => lane.dispose());

  test('generate calls a tool, reads its result, and follows toolChoice', async () => {
    const messages = [{ role: 'user', content: QUESTION }];
    const first = await lane.generate({ messages, tools });
    assert.deepEqual([first.stop, first.text, withoutIds(first.toolCalls)], ['end', '', [OSLO]]);
    const second = await lane.generate({
      tools,
      messages: [
        ...messages,
        { role: 'assistant', content: first.text, toolCalls: first.toolCalls },
        { role: 'tool', toolCallId: first.toolCalls[0].id, content: FORECAST },
      ],
    });
    assert.match(second.text, /17/);
    const called = async (prompt, more) => (await lane.generate({ prompt, tools, maxTokens: 80, ...more })).toolCalls;
    assert.equal(await called(QUESTION, { toolChoice: 'none', maxTokens: 12 }), undefined);
    assert.equal((await called(QUESTION, { toolChoice: { name: 'get_time' } }))[0].name, 'get_time');
    assert.ok((await called('Hello!', { toolChoice: 'required' })).length > 0);
    const both = 'What is the weather in Oslo and in Rome?';
    assert.deepEqual(
      (await called(both)).map((call) => call.arguments.city),
      ['Oslo', 'Rome'],
    );
    assert.equal((await called(both, { parallelToolCalls: false })).length, 1);
    await assert.rejects(called(QUESTION, { toolChoice: { name: 'get_news' } }), /get_news/);
  });

  test('the client of OpenAI runs a loop, streamed or not', async () => {
    const client = new OpenAI(connection);
    for (const stream of [false, true]) {
      const asked = [];
      const answer = (given) => (asked.push(given), FORECAST);
      const runner = client.chat.completions.runTools({
        model: 'any',
        stream,
        temperature: 0,
        messages: [{ role: 'user', content: QUESTION }],
        tools: [{ type: 'function', function: { ...tools[0].function, function: answer, parse: JSON.parse } }],
      });
      assert.match(await runner.finalContent(), /17/);
      assert.deepEqual(asked, [OSLO.arguments]);
      assert.equal(runner.allChatCompletions()[0].choices[0].finish_reason, 'tool_calls');
    }
    const response = await client.responses
      .stream({ model: 'any', input: 'Say hello.', temperature: 0 })
      .finalResponse();
    assert.equal(response.output_text, (await lane.generate({ prompt: 'Say hello.', chat: true })).text);
  });

  test('the AI SDK runs a loop through either provider, streamed or not', async () => {
    const inputSchema = z.object({ city: z.string() });
    const loop = {
      prompt: QUESTION,
      temperature: 0,
      stopWhen: stepCountIs(3),
      tools: { get_weather: tool({ description: DESCRIPTION, inputSchema, execute: () => FORECAST }) },
    };
    const byResponses = createOpenAI(connection)('any');
    for (const model of [byResponses, createOpenAICompatible({ name: 'lane', ...connection })('any')])
      for (const result of [await generateText({ model, ...loop }), streamText({ model, ...loop })]) {
        assert.match(await result.text, /17/);
        assert.deepEqual((await result.steps)[0].toolCalls[0].input, OSLO.arguments);
      }
    const output = Output.object({ schema: inputSchema });
    const found = await generateText({ model: byResponses, prompt: 'Which city is in “Rain in Oslo”?', output });
    assert.deepEqual(Object.keys(found.output), ['city']);
  });

  test('LangChain runs a loop, streamed or not', async () => {
    const weather = chainTool(() => FORECAST, { ...tools[0].function, schema: z.object({ city: z.string() }) });
    const model = new ChatOpenAI({
      model: 'any',
      apiKey: 'unused',
      temperature: 0,
      configuration: connection,
    }).bindTools([weather]);
    const streamed = async (messages) => {
      let whole;
      for await (const chunk of await model.stream(messages)) whole = whole?.concat(chunk) ?? chunk;
      return whole;
    };
    for (const ask of [(messages) => model.invoke(messages), streamed]) {
      const question = new HumanMessage(QUESTION);
      const reply = await ask([question]);
      assert.deepEqual(reply.tool_calls[0].args, OSLO.arguments);
      const result = await weather.invoke(reply.tool_calls[0]);
      assert.match((await ask([question, reply, result])).content, /17/);
    }
  });

  test('the command calls a tool, and eval gives the share of right calls', (t) => {
    const [toolsFile, set] = ['tools.json', 'set.jsonl'].map((name) => join(scratch(t), name));
    writeFileSync(toolsFile, JSON.stringify(tools));
    const answer = command(`generate --model granite-4.0-350m --tools ${toolsFile} --json --prompt`, QUESTION);
    assert.deepEqual(withoutIds(answer.tool_calls), [OSLO]);
    const rows = [OSLO, { ...OSLO, arguments: { city: 'Bergen' } }].map((expected) => ({
      prompt: QUESTION,
      tools,
      expected,
    }));
    writeFileSync(set, rows.map((row) => JSON.stringify(row)).join('\n'));
    const { lanes } = command('eval --model granite-4.0-350m --json --set', set);
    assert.deepEqual(
      lanes.map((one) => one.accuracy),
      [0.5, 0.5],
    );
  });
});
