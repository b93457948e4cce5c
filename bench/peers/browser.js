// Runs a runtime in a fresh tab of one Chromium, whose caches are on disk as a visitor's are.

import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

import { chromium } from 'playwright-core';

import { DIST, ROOT } from '../../tests/browser/rig/paths.js';
import { startSite } from '../../tests/browser/rig/site.js';
import { launchOptions, visit, wasmBytes } from '../../tests/browser/rig/visit.js';
import { PROMPT_TOKENS, emptyRow } from './results.js';
import { STOCK } from './stock.js';

/** @typedef {import('./results.js').Row} Row */
/** @typedef {import('./stock.js').Model} Model */
/** @typedef {import('playwright-core').Page} Page */
/** @typedef {import('playwright-core').JSHandle<import('./page/contender.d.ts').Contender>} Handle */

/** @type {Record<string, string>} */
const ADAPTERS = { Photofinish: 'photofinish', wllama: 'wllama', 'Transformers.js': 'transformers' };
/** Sixteen tokens, in GPT-2's vocabulary and in SmolLM2's. */
const SENTENCE = ' It was the last race of the season, and the whole town was there.';
const PROMPTS = PROMPT_TOKENS.map((tokens) => SENTENCE.repeat(tokens / 16));
/** A runtime that works agrees with ours on most tokens, also in 4 bits. A broken one agrees on next to none. */
const LEAST_AGREEMENT = 0.4;

/** @param {string[]} paths */
function gzippedKilobytes(paths) {
  return [...new Set(paths)].reduce((sum, path) => sum + gzipSync(readFileSync(path), { level: 9 }).length, 0) / 1000;
}

/**
 * @param {Model[]} models
 * @param {'cpu' | 'gpu'} backend
 * @param {{ tokens: number, patienceMs: number, args?: string[] }} options
 */
export async function openTrack(models, backend, { tokens, patienceMs, args }) {
  /** @type {Record<string, string>} */
  const code = { dist: DIST, packages: join(STOCK, 'node_modules') };
  const mounts = { ...code, stock: STOCK, page: join(ROOT, 'bench/peers/page') };
  const site = await startSite(Object.fromEntries(models.map(({ entry, folder }) => [entry.repository, folder])), {
    isolated: true,
    mounts,
  });
  const profile = mkdtempSync(join(tmpdir(), 'photofinish-'));
  const context = await chromium.launchPersistentContext(profile, launchOptions({ webgpu: backend === 'gpu', args }));
  const browser = /** @type {import('playwright-core').Browser} */ (context.browser());
  const devTools = await browser.newBrowserCDPSession();
  const [blank] = context.pages();
  await blank.goto(`${site.origin}/page/index.html`);
  /** @type {'hardware' | 'software' | undefined} */
  const adapter = await blank.evaluate(async () => {
    const found = await Reflect.get(navigator, 'gpu')?.requestAdapter();
    return found ? (found.info.isFallbackAdapter ? 'software' : 'hardware') : undefined;
  });
  /** @type {Map<string, string[]>} The code that each runtime fetched. */
  const fetched = new Map();

  /** The highest peak of any tab's process, in MB. Only Linux tells. */
  async function peak() {
    const { processInfo } = await devTools.send('SystemInfo.getProcessInfo');
    const files = processInfo.filter(({ type }) => type === 'renderer').map(({ id }) => `/proc/${id}/status`);
    const kibibytes = files
      .filter(existsSync)
      .map((path) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(path, 'utf8'))?.[1] ?? 0));
    return (Math.max(...kibibytes) * 1024) / 1e6;
  }
  const blankPeak = await peak();

  /**
   * Loads the row's runtime and model, and times that up to the first token. A failure is noted on the row.
   * @param {Row} row
   * @param {(contender: Handle, page: Page, startMs: number) => Promise<void>} use
   */
  async function inTab(row, use) {
    if (row.failure) return;
    console.error(`${row.model} ${row.precision}, ${row.place}: ${row.runtime}`);
    const { id, entry } = /** @type {Model} */ (models.find((model) => model.id === row.model));
    const pins = { 'config.json': entry.config, 'tokenizer.json': entry.tokenizer, 'model.safetensors': entry.weights };
    const files = Object.entries(pins).map(([name, pin]) => ({
      name,
      pin,
      url: `${site.hub}/${entry.repository}/resolve/${entry.revision}/${name}`,
    }));
    const options = {
      model: id,
      precision: row.precision,
      backend,
      threads: row.threads,
      context: PROMPT_TOKENS[1] + tokens + 1,
      source: { id, title: id, files },
    };
    const [page, earlier] = [await context.newPage(), site.requests.length];
    try {
      await page.goto(`${site.origin}/page/index.html`);
      const started = await page.evaluateHandle(
        async ({ script, options, prompt }) => {
          const began = performance.now();
          const contender = await (await import(script)).load(options);
          await contender.write(prompt, 1);
          return { contender, ms: performance.now() - began };
        },
        { script: `./${ADAPTERS[row.runtime]}.js`, options, prompt: PROMPTS[0] },
      );
      await use(await started.getProperty('contender'), page, await started.evaluate(({ ms }) => ms));
    } catch (error) {
      row.failure = String(error).split('\n')[0];
    }
    await page.close();
    const paths = site.requests.slice(earlier).map(({ url }) => url.split('?')[0].split('/').slice(1));
    const own = paths.filter(([mount]) => mount in code).map(([mount, ...inner]) => join(code[mount], ...inner));
    fetched.set(row.runtime, [...(fetched.get(row.runtime) ?? []), ...own]);
  }

  /**
   * @param {Row} row
   * @param {Handle} contender
   * @param {number} length Which prompt.
   */
  async function time(row, contender, length) {
    const { written, ms } = await contender.evaluate(
      async (own, { prompt, tokens }) => {
        const began = performance.now();
        return { written: await own.write(prompt, tokens), ms: performance.now() - began };
      },
      { prompt: PROMPTS[length], tokens },
    );
    if (written.promptTokens !== PROMPT_TOKENS[length] || written.tokens !== tokens || !(written.decodeMs > 0)) {
      throw new Error(`it read ${written.promptTokens} tokens and wrote ${written.tokens} in ${written.decodeMs} ms`);
    }
    row.rates[length].push(((tokens - 1) * 1000) / written.decodeMs);
    row.waits[length].push(written.ttftMs ?? ms - written.decodeMs);
    row.texts[length] = written.text;
  }

  return {
    adapter,
    about: {
      cpu: `Chromium ${browser.version()}.`,
      gpu:
        adapter === 'hardware'
          ? 'WebGPU is on a hardware adapter.'
          : 'There is no hardware WebGPU adapter, so GPU speed is unmeasured.',
    }[backend],

    /**
     * @param {Model} model
     * @param {string} precision
     * @param {number} threads
     */
    rows(model, precision, threads) {
      model.gguf(precision);
      const place = backend === 'gpu' ? `WebGPU on ${adapter}` : `${threads} thread${threads > 1 ? 's' : ''}`;
      return Object.keys(ADAPTERS).map((runtime) => emptyRow({ model: model.id, precision, place, threads, runtime }));
    },

    /**
     * Each runtime's first visit, from an empty cache.
     * @param {Row[][]} groups By thread count.
     */
    async fillCaches(groups) {
      await (
        await context.newCDPSession(blank)
      ).send('Storage.clearDataForOrigin', { origin: site.origin, storageTypes: 'all' });
      for (const row of groups[0]) {
        await inTab(row, async (contender, page) => {
          if (row.runtime !== 'Photofinish' || row.precision !== 'int8' || backend === 'gpu') return;
          await contender.evaluate((own, { prompt, tokens }) => own.write(prompt, tokens), {
            prompt: PROMPTS[1],
            tokens,
          });
          row.wasmBytes.push(...(await wasmBytes(page)));
        });
      }
    },

    /** @param {Row} row */
    run: (row) =>
      inTab(row, async (contender, page, startMs) => {
        row.starts.push(startMs);
        const spentMs = (/** @type {number} */ length) =>
          row.rates[length].reduce((sum, rate, round) => sum + row.waits[length][round] + (tokens * 1000) / rate, 0);
        const lengths = [...PROMPTS.keys()].filter(
          (length) => row.runtime === 'Photofinish' || spentMs(length) < patienceMs,
        );
        // A browser optimizes code only once it has run for a while.
        if (lengths.length) await contender.evaluate((own, prompt) => own.write(prompt, 4), PROMPTS[0]);
        for (const length of lengths) {
          await time(row, contender, length);
          const limit = await contender.evaluate((own) => own.limit?.());
          if (limit) row.limits.push(limit.tokensPerS);
          row.weightBytes = limit?.bytes;
        }
        if (row.runtime === 'Photofinish' && backend === 'cpu') row.wasmBytes.push(...(await wasmBytes(page)));
        if (lengths.length === PROMPTS.length) row.peaks.push(...[(await peak()) - blankPeak].filter(Number.isFinite));
      }),

    /**
     * Has Photofinish read what each runtime wrote. It also notes their sizes, which are known by now.
     * @param {Row[]} rows Of one model and precision. The first is Photofinish's.
     */
    checkAnswers: (rows) =>
      inTab(rows[0], async (judge) => {
        for (const row of rows.filter(({ failure }) => !failure)) {
          row.kilobytes = gzippedKilobytes(fetched.get(row.runtime) ?? []);
          let agreement = 0;
          for (const [length, text] of row.texts.entries()) {
            agreement +=
              (await judge.evaluate((own, both) => own.agreement?.(both[0], both[1]), [PROMPTS[length], text])) ?? 0;
          }
          if (agreement / PROMPTS.length < LEAST_AGREEMENT)
            row.failure = `it wrote ${JSON.stringify(row.texts[0].slice(0, 60))}`;
        }
      }),

    async pageKilobytes() {
      const earlier = site.requests.length;
      const page = await visit(context, site);
      await page.waitForLoadState('networkidle');
      await page.close();
      const urls = site.requests.slice(earlier).map(({ url }) => site.origin + url.split('?')[0]);
      const names = urls
        .filter((url) => url.startsWith(site.page))
        .map((url) => url.slice(site.page.length) || 'index.html');
      return Math.ceil(gzippedKilobytes(names.map((name) => join(DIST, name))));
    },

    async close() {
      await context.close();
      site.close();
      rmSync(profile, { recursive: true });
    },
  };
}
