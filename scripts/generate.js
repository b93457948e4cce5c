// Writes www/generated/, which the scripts import and git ignores. Each build by Trunk does this first.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT } from './builds.js';
import { catalog, defaultModel, labs, precisions, recordedAnswer } from './catalog.js';

const FOLDER = join(ROOT, 'www/generated');

/** A widget loads it before the reader asks for anything, so it has only what the scripts use. */
function catalogModule() {
  const models = catalog().map(({ id, larger, config, tokenizer, weights }) => ({
    id,
    larger,
    bytes: config.bytes + tokenizer.bytes + weights.bytes,
    // Enough to find its cache by.
    sha256: weights.sha256.slice(0, 10),
  }));
  const values = {
    MODELS: models,
    DEFAULT_MODEL: defaultModel(),
    CHAT_MODEL: defaultModel('chat'),
    PRECISIONS: precisions(),
  };
  return Object.entries(values)
    .map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`)
    .join('');
}

/** What a lab's poster says. */
function labsModule() {
  const posters = labs().map(({ name, question, action, choices, unread }) => ({
    name,
    question,
    recorded: recordedAnswer(name),
    action,
    lanes: choices.map(([, lanes]) => lanes),
    unread,
  }));
  return `export const LABS = ${JSON.stringify(posters)};\n`;
}

export function generate() {
  const files = {
    'catalog.js': catalogModule(),
    'labs.js': labsModule(),
    'precision.d.ts': `export type Precision = '${precisions().join("' | '")}';\n`,
  };
  mkdirSync(FOLDER, { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    const path = join(FOLDER, name);
    // `trunk serve` builds again after any write.
    if (!existsSync(path) || readFileSync(path, 'utf8') !== content) writeFileSync(path, content);
  }
}
