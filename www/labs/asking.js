// The requests that labs share, and their prompts.

/** @import { Answer, LabLane, CompletionRequest, Steps } from './lab.d.ts' */

export const TEXTS = [
  'It was the last race of the season, and',
  'The lighthouse keeper opened the door and',
  'Researchers at the university have found that',
  'My grandmother’s secret to a good soup is',
  'The city council voted on Tuesday to',
  'In the early years of the railway,',
  'The best way to learn a new language is',
  'Shares of the company fell sharply after',
  'When the storm reached the coast,',
  'The new telescope will allow astronomers to',
];

export const QUESTIONS = [
  'Why does bread rise?',
  'Write a short note that thanks a neighbour for watering my plants.',
  'Give me three tips for running a first race.',
  'Write a Python function that reverses a string.',
  'What is a lighthouse for?',
  'Explain what inflation is.',
  'Describe a storm at sea.',
  'How do I learn a new language?',
  'What did the railway change?',
  'Why is the sky blue?',
];

/**
 * The lane's request, with another prompt.
 * @param {CompletionRequest} request
 * @param {string} text
 * @returns {CompletionRequest}
 */
export function asking(request, text) {
  const { chat } = request.prompt;
  const system = chat?.messages.filter(({ role }) => role === 'system') ?? [];
  return {
    ...request,
    prompt: chat ? { chat: { messages: [...system, { role: 'user', content: text }], begun: '' } } : { text },
  };
}

/**
 * The settings of the lane's strategy. It throws unless that is one of `kinds`.
 * @param {LabLane} lane
 * @param {string[]} kinds
 * @param {string} example
 */
export function strategyOf({ request: { strategy } }, kinds, example) {
  const [kind, settings] = typeof strategy === 'string' ? [strategy, undefined] : Object.entries(strategy)[0];
  if (!kinds.includes(kind)) throw new Error(`This lab needs a lane such as ${example}. Change it under Options.`);
  return settings;
}

/**
 * Has the first lane write, from an empty cache, so that no strategy gains from another's reading of the prompt.
 * @param {CompletionRequest} request
 * @param {(news: any) => void} [hear]
 * @returns {Steps<Answer>}
 */
export function* write(request, hear) {
  yield { lane: 0, request: { check: request } };
  yield { lane: 0, request: 'forget' };
  const { ids, text, work, timing } = yield { lane: 0, request: { generate: request }, hear };
  const decodeMs = timing.decodeTokensPerS ? ((ids.length - 1) * 1000) / timing.decodeTokensPerS : 0;
  return { ids, text, work, firstMs: timing.ttftMs, lastMs: timing.ttftMs + decodeMs };
}

/** Whether over a quarter of its runs of four tokens are repeats. A draft would have that too easy. */
export function isLoop(/** @type {{ ids: number[] }} */ { ids }) {
  const runs = ids.slice(3).map((_, index) => `${ids.slice(index, index + 4)}`);
  return new Set(runs).size < 0.75 * runs.length;
}
