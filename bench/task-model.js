// Times task models beside Transformers.js with MiniLM, in one Chromium and on one thread, and counts what each
// downloads up to its first answer.
// Usage: node bench/task-model.js TEST_SET FILE.gguf …, after a release build.

import { copyFileSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, dirname, join } from 'node:path';

import { photofinish } from '../tests/browser/rig/paths.js';
import { openTrack } from './peers/browser.js';
import { markdown, ratioCell, spread, takeTurns } from './peers/results.js';
import { STOCK, installPeers } from './peers/stock.js';

const PEER = 'Xenova/all-MiniLM-L6-v2';
/** By the name of their type in Transformers.js. Its default for WebAssembly is first. */
const NETWORKS = { q8: 'onnx/model_quantized.onnx', fp32: 'onnx/model.onnx' };
const MESSAGES = 200;
const SECONDS = 30;

const [set, ...files] = process.argv.slice(2);
if (!files.length) throw new Error('Give a test set, and then one or more files from photofinish finetune.');

async function stockPeer() {
  for (const name of ['config.json', 'tokenizer.json', 'tokenizer_config.json', ...Object.values(NETWORKS)]) {
    const path = join(STOCK, PEER, name);
    if (existsSync(path)) continue;
    const response = await fetch(`${process.env.HF_ENDPOINT || 'https://huggingface.co'}/${PEER}/resolve/main/${name}`);
    if (!response.ok) throw new Error(`${response.url} answered with HTTP ${response.status}.`);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, Buffer.from(await response.arrayBuffer()));
  }
}

/** @returns {string[]} */
function messagesOfSet() {
  const run = photofinish('eval', '--model', files[0], '--set', set, '--limit', `${MESSAGES}`, '--json');
  if (run.status !== 0) throw new Error(run.stderr);
  return JSON.parse(run.stdout).tasks.map((/** @type {{ prompt: string }} */ task) => task.prompt);
}

/**
 * The mean over the messages, as the page sees it. Each is asked when the one before has its answer.
 * @param {import('./peers/browser.js').Tab} tab
 * @param {string[]} messages
 */
function msPerMessage(tab, messages) {
  return tab.contender.evaluate(async (contender, messages) => {
    const began = performance.now();
    for (const message of messages) await contender.write(message, 1);
    return (performance.now() - began) / messages.length;
  }, messages);
}

const versions = installPeers();
await stockPeer();
for (const file of files) copyFileSync(file, join(STOCK, basename(file)));
const messages = messagesOfSet();
const sides = [
  ...Object.keys(NETWORKS).map((type) => [`Transformers.js, ${type}`, 'transformers-encoder', PEER, type]),
  ...files.map((file) => [basename(file), 'task', basename(file), 'int8']),
];

const track = await openTrack();
try {
  /** @type {Record<string, import('./peers/browser.js').Tab>} */
  const tabs = {};
  for (const [name, script, model, precision] of sides) {
    await track.clearCaches();
    tabs[name] = await track.open(script, { model, precision, backend: 'cpu', threads: 1, context: 256, source: null });
    await msPerMessage(tabs[name], messages);
  }
  const turns = Object.entries(tabs).map(([name, tab]) => [name, () => msPerMessage(tab, messages)]);
  const rounds = await takeTurns(Object.fromEntries(turns), SECONDS);
  const rows = Object.entries(tabs).map(([name, tab]) => [
    name,
    spread(rounds[name], 2),
    ratioCell(rounds[name], rounds[sides[0][0]]),
    (tab.kilobytesWithModel() / 1000).toFixed(1),
    tab.startMs.toFixed(0),
  ]);
  const headings = ['Runtime', 'One message, ms', 'Share of the first', 'Download, gzipped MB', 'First answer, ms'];
  console.log(`${cpus()[0].model}. ${track.about} ${versions}\n\n${markdown(headings, 1, rows)}`);
} finally {
  await track.close();
}
