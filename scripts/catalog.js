// The catalog, the precisions and the labs, from the JSON files that the Rust code has them in.

import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT } from './builds.js';

/** @typedef {{ bytes: number, sha256: string }} Pin */
/** @typedef {{ id: string, repository: string, revision: string, default?: string, larger?: string, config: Pin, tokenizer: Pin, weights: Pin, template?: Pin }} Entry */

/** @returns {Entry[]} */
export function catalog() {
  const names = readdirSync(join(ROOT, 'models'))
    .filter((name) => name.endsWith('.json'))
    .sort();
  return names.map((name) => JSON.parse(readFileSync(join(ROOT, 'models', name), 'utf8')));
}

/** @param {'text' | 'chat'} kind */
export function defaultModel(kind = 'text') {
  return catalog().find((entry) => entry.default === kind)?.id ?? '';
}

/** @returns {{ name: string, question: string, idea?: string, action: string, choices: [string, string][], unread: string[] }[]} */
export function labs() {
  return JSON.parse(readFileSync(join(ROOT, 'src/labs/labs.json'), 'utf8'));
}

/**
 * The plain answer of the run that a lab opens on. An estimate has none.
 * @param {string} lab
 * @returns {string | undefined}
 */
export function recordedAnswer(lab) {
  const path = join(ROOT, `src/labs/recordings/${lab}.json`);
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).gist.headline : undefined;
}

/** @returns {string[]} */
export function precisions() {
  return JSON.parse(readFileSync(join(ROOT, 'crates/protocol/src/precisions.json'), 'utf8'));
}
