// Drives a lab as a visitor would.

import { listen } from './visit.js';

/**
 * @param {import('playwright-core').BrowserContext} context
 * @param {{ page: string, hub: string }} site
 * @param {Record<string, string>} query
 */
export async function openLab(context, site, query) {
  const page = await listen(context, `${site.page}labs.html?${new URLSearchParams({ hub: site.hub, ...query })}`);
  await page.locator('.lab').waitFor();
  return page;
}

/**
 * Presses its button, and returns its verdict. It fails if the lab shows an error instead.
 * @param {import('playwright-core').Page} page
 */
export async function runLab(page) {
  const outcome = await page.locator('.lab').evaluate(
    (lab) =>
      new Promise((resolve) => {
        const observer = new MutationObserver(() => {
          const error = lab.querySelector('.error')?.textContent;
          const state = lab.getAttribute('data-state');
          if (state === 'done' || (error && state === 'idle'))
            resolve({ error, verdict: lab.querySelector('.verdict')?.textContent });
        });
        /** @type {HTMLElement} */ (lab.querySelector('.offer button')).click();
        // An earlier run's error goes as this one starts.
        setTimeout(() => observer.observe(lab, { attributes: true, childList: true, subtree: true }));
      }),
  );
  if (outcome.error) throw new Error(outcome.error);
  return /** @type {string} */ (outcome.verdict);
}
