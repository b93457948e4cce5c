// Finds Chromium. Run as a program, it prints the path, or fails if there is none.

import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const ON_MACOS = '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome';

/** @param {string} name Of a program. */
export function onPath(name) {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** @returns {string | undefined} */
export function findBrowser() {
  return process.env.CHROMIUM || NAMES.map(onPath).find(Boolean) || (existsSync(ON_MACOS) ? ON_MACOS : undefined);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const path = findBrowser();
  if (path) console.log(path);
  process.exitCode = path ? 0 : 1;
}
