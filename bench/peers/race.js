// One case in the browser: each peer's settings get a trial, and the fastest then takes turns with our lanes.

import { markdown, median, spread, takeTurns } from './results.js';

/** @typedef {import('./browser.js').Track} Track */
/** @typedef {import('./browser.js').Tab} Tab */
/** @typedef {import('./tables.js').Result} Result */

const F32_CACHE = { cache_type_k: 'f32', cache_type_v: 'f32' };
const PEERS = [
  { name: 'wllama 2.3.1', script: 'wllama-2', settings: {} },
  { name: 'wllama 2.3.1 with an f32 cache', script: 'wllama-2', settings: F32_CACHE },
  { name: 'wllama 3.13.0', script: 'wllama', settings: {} },
  { name: 'wllama 3.13.0 with an f32 cache', script: 'wllama', settings: { ...F32_CACHE, flash_attn: false } },
  { name: 'Transformers.js', script: 'transformers', settings: {} },
];

/** @param {Result} result */
const peersOf = ({ model }) => PEERS.filter(({ script }) => script !== 'transformers' || model.hasOnnx);

/** About sixteen tokens. */
const SENTENCE = ' It was the last race of the season, and the whole town was there.';
const PROMPT_SENTENCES = 16;
const NEW_TOKENS = 32;
/** A runtime that works agrees with ours on most tokens, also in 4 bits. A broken one agrees on next to none. */
const LEAST_AGREEMENT = 0.4;

/**
 * Each begins differently, so that no runtime goes on from what it has read.
 * @param {number} turn
 * @param {number} sentences
 */
const prompt = (turn, sentences) => `${turn}.${SENTENCE.repeat(sentences)} The`;

/** @param {import('./page/contender.d.ts').Written} written */
function rate({ tokens, decodeMs }) {
  if (tokens < 8 || !(decodeMs > 0)) throw new Error(`it wrote only ${tokens} tokens`);
  return ((tokens - 1) * 1000) / decodeMs;
}

/**
 * @param {Track} track
 * @param {Result} result
 * @param {string} script
 */
function open(track, { model, format, threads }, script, { precision = format, settings = {} } = {}) {
  const name = `${precision}.gguf`;
  const url = `${track.origin}/stock/${model.id}/${precision}.gguf`;
  model.gguf(precision);
  const source = { id: url, title: name, files: [{ name, url }] };
  return track.open(script, { model: model.id, precision, backend: 'cpu', threads, context: 400, source, settings });
}

/**
 * Returns the peers that decode and that read a prompt fastest, and what was found of all.
 * @param {Track} track
 * @param {Result} result
 * @param {Tab} judge
 */
async function tryPeers(track, result, judge) {
  const tried = [];
  const said = [];
  for (const peer of peersOf(result)) {
    /** @type {Tab | undefined} */
    let tab;
    try {
      tab = await open(track, result, peer.script, peer);
      // A browser optimizes code only once it has run for a while.
      await tab.write(prompt(0, 0), 3);
      const written = await tab.write(prompt(1, 2), 12);
      const texts = [prompt(1, 2), written.text];
      const agreement = await judge.contender.evaluate((own, [before, text]) => own.agreement?.(before, text), texts);
      if (!(Number(agreement) >= LEAST_AGREEMENT)) throw new Error(`it wrote ${JSON.stringify(written.text)}`);
      tried.push({ ...peer, rate: rate(written), ms: Number(written.ttftMs) });
      said.push(`${peer.name}: ${rate(written).toFixed(1)} tokens/s after ${written.ttftMs?.toFixed(0)} ms`);
    } catch (error) {
      said.push(`${peer.name} failed: ${String(error).split('\n')[0]}`);
    }
    await tab?.close();
  }
  if (!tried.length) throw new Error(`No peer ran ${result.name}. ${said.join('. ')}`);
  const [decoder] = tried.toSorted((one, other) => other.rate - one.rate);
  const [reader] = tried.toSorted((one, other) => one.ms - other.ms);
  return { decoder, reader, said: `The trials of ${result.name}. ${said.join('. ')}.` };
}

/**
 * Fills in the result, and returns notes.
 * @param {Track} track
 * @param {Result} result
 * @param {number} seconds
 */
export async function raceInBrowser(track, result, seconds) {
  await track.clearCaches();
  const judge = await open(track, result, 'photofinish');
  const { decoder, reader, said } = await tryPeers(track, result, judge);
  /** @type {Record<string, Tab>} */
  const tabs = { ours: await open(track, result, 'api'), peer: await open(track, result, decoder.script, decoder) };
  for (const precision of result.format === 'int8' ? ['f32', 'int4', 'mxfp4'] : [])
    tabs[precision] = await open(track, result, 'api', { precision });
  const limit = async () =>
    (await judge.contender.evaluate((own) => own.limit?.())) ?? { tokensPerS: NaN, promptTokensPerS: NaN };
  /** @type {(measure: (tab: Tab, turn: number) => Promise<number>) => Record<string, (turn: number) => Promise<number>>} */
  const each = (measure) =>
    Object.fromEntries(Object.entries(tabs).map(([name, tab]) => [name, (turn) => measure(tab, turn)]));

  const decode = each(async (tab, turn) => rate(await tab.write(prompt(turn, 1), NEW_TOKENS)));
  for (const warmUp of Object.values(decode)) await warmUp(1);
  result.decode = await takeTurns({ ...decode, limit: async () => (await limit()).tokensPerS }, seconds);

  if (reader !== decoder) tabs.peer = await tabs.peer.close().then(() => open(track, result, reader.script, reader));
  for (const tab of Object.values(tabs)) await tab.write(prompt(1, 1), 1);
  const { promptTokens } = await judge.write(prompt(0, PROMPT_SENTENCES), 1);
  const prefill = each(
    async (tab, turn) => (promptTokens * 1000) / Number((await tab.write(prompt(turn, PROMPT_SENTENCES), 1)).ttftMs),
  );
  delete prefill.mxfp4;
  result.prefill = await takeTurns({ ...prefill, limit: async () => (await limit()).promptTokensPerS }, seconds);
  result.peers = [decoder.name, reader.name];
  for (const tab of [judge, ...Object.values(tabs)]) await tab.close();
  return [said];
}

/**
 * A table of what each runtime takes to start, one tab at a time, with the model in the browser's cache.
 * @param {Track} track
 * @param {Result} result
 */
export async function timeStarts(track, result) {
  const lines = [];
  for (const { name, script } of [
    { name: 'Photofinish', script: 'api' },
    ...peersOf(result).filter(({ name }) => !name.includes('with')),
  ]) {
    await track.clearCaches();
    const first = await open(track, result, script);
    await first.close();
    const [starts, peaks] = /** @type {number[][]} */ ([[], []]);
    for (let visit = 0; visit < 5; visit++) {
      const tab = await open(track, result, script);
      starts.push(tab.startMs);
      peaks.push(await track.peakMegabytes());
      await tab.close();
    }
    lines.push([name, spread(starts), median(peaks).toFixed(0), first.kilobytes().toFixed(0)]);
  }
  return markdown([result.name, 'Warm start, ms', 'Peak MB', 'Gzipped code, kB'], 1, lines);
}
