// What the tests of the widget share: a host site on another origin than the script, and tags to put in it.

import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { onPath } from '../../scripts/find-browser.js';
import { TINY } from './rig/paths.js';
import { startSite } from './rig/site.js';
import { listen } from './rig/visit.js';
import { GREEDY } from './tiny.js';

export const RUN = 'Run on my device';

/** The options of a test that needs a program, by any of its names. */
export const needs = (...names) => ({ skip: !names.some(onPath) && `skipped, as there is no ${names[0]} on the PATH` });

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'photofinish-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A copy of tiny-gpt2 that the test may change. */
export function withOwnCopy(t) {
  const folder = scratch(t);
  cpSync(TINY, folder, { recursive: true });
  return folder;
}

/** A widget on tiny-gpt2. An attribute that is undefined is left out. */
export function tag(site, attributes = {}) {
  const given = Object.entries({ ...GREEDY, hub: site.hub, ...attributes }).filter(([, value]) => value !== undefined);
  return `<photo-finish${given.map(([name, value]) => ` ${name}="${value.replaceAll('"', '&quot;')}"`).join('')}></photo-finish>`;
}

export const script = (site) => `<script type="module" src="${site.page}embed.js"></script>`;

export const html = (body) =>
  `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Docs</title><main><h1>Docs</h1>${body}</main></html>`;

/** A site that ends with the test. */
export async function startHost(t, { repositories = {}, ...options } = {}) {
  const host = await startSite(repositories, options);
  t.after(() => host.close());
  return host;
}

/** Opens a page of another origin that has this body. */
export async function openHost(t, context, body, headers) {
  const host = await startHost(t);
  host.pages.set('/docs/', { html: html(body), headers });
  return listen(context, `${host.origin}/docs/`);
}

/** Waits for a state that nothing announces. */
export async function until(isSo) {
  for (let tries = 0; !(await isSo()); tries++) {
    if (tries === 600) throw new Error(`It never came to be so: ${isSo}`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}
