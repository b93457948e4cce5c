// The command's cache of downloads, for a lane in Node.js. `crates/cli/src/hub.rs` has its format.

import { Buffer } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import process from 'node:process';

/** A download that nothing has added to for this long was left by a program that has ended. */
const ABANDONED_MS = 600_000;
const UNFINISHED = '.node-download';

function systemCache() {
  const { LOCALAPPDATA, XDG_CACHE_HOME } = process.env;
  if (process.platform === 'win32' && LOCALAPPDATA) return LOCALAPPDATA;
  if (process.platform === 'darwin') return join(homedir(), 'Library/Caches');
  return XDG_CACHE_HOME || join(homedir(), '.cache');
}

/**
 * @template T
 * @param {() => T} work
 */
function unlessItFails(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** @param {string} folder */
function removeAbandoned(folder) {
  for (const name of fs.readdirSync(folder).filter((name) => name.endsWith(UNFINISHED))) {
    const path = join(folder, name);
    unlessItFails(() => Date.now() - fs.statSync(path).mtimeMs > ABANDONED_MS && fs.rmSync(path));
  }
}

class DiskFile {
  /** @type {unknown} */
  failure;
  hasBegun = false;

  /** @param {string} path */
  constructor(path) {
    this.path = path;
    this.unfinished = `${path}.${randomUUID()}${UNFINISHED}`;
  }

  size() {
    return unlessItFails(() => fs.statSync(this.path).size);
  }

  pin() {
    return unlessItFails(() => fs.readFileSync(`${this.path}.pin`, 'utf8'));
  }

  /**
   * @param {number} from
   * @param {number} most
   */
  read(from, most) {
    const file = fs.openSync(this.path, 'r');
    try {
      const bytes = Buffer.allocUnsafe(Math.min(most, fs.fstatSync(file).size));
      return bytes.subarray(0, fs.readSync(file, bytes, { position: from }));
    } finally {
      fs.closeSync(file);
    }
  }

  remove() {
    for (const path of [`${this.path}.pin`, this.path]) unlessItFails(() => fs.rmSync(path));
  }

  /** @param {Uint8Array} bytes */
  append(bytes) {
    if (this.failure) return;
    try {
      if (!this.hasBegun) {
        fs.mkdirSync(dirname(this.path), { recursive: true });
        removeAbandoned(dirname(this.path));
      }
      // Only the first write may create the file, so that one which was removed is never taken as whole.
      const file = fs.openSync(this.unfinished, this.hasBegun ? fs.constants.O_WRONLY | fs.constants.O_APPEND : 'w');
      try {
        fs.writeFileSync(file, bytes);
      } finally {
        fs.closeSync(file);
      }
      this.hasBegun = true;
    } catch (error) {
      this.failure = error;
      this.discard();
    }
  }

  discard() {
    this.hasBegun = false;
    unlessItFails(() => fs.rmSync(this.unfinished));
  }

  /** @param {string} [pin] */
  commit(pin) {
    if (this.failure) throw this.failure;
    // Without the flush, a power cut could leave a name on a file that is not whole.
    const file = fs.openSync(this.unfinished, 'r+');
    fs.fsyncSync(file);
    fs.closeSync(file);
    fs.renameSync(this.unfinished, this.path);
    if (pin) fs.writeFileSync(`${this.path}.pin`, pin);
  }
}

export const disk = {
  /**
   * @param {string} folder
   * @param {string} name
   */
  file(folder, name) {
    const root = process.env.PHOTOFINISH_CACHE || join(systemCache(), 'photofinish');
    return new DiskFile(join(root, 'v1', folder, name));
  },
};
