// Where the builds are.

import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const DIST = join(ROOT, 'dist');
export const TARGET = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? 'target');
export const COMMAND = join(TARGET, 'quick/photofinish');
/** In a hook of Trunk's. */
export const IS_RELEASE = process.env.TRUNK_PROFILE === 'release';
export const PAGE_PROFILE = IS_RELEASE ? 'page' : 'dev';
