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
  const outcome = await page.locator('.lab').evaluate(async (lab) => {
    /** @type {HTMLElement} */ (lab.querySelector('.offer button')).click();
    for (;;) {
      // An earlier run's state goes as this one starts.
      await new Promise((resolve) => setTimeout(resolve, 50));
      const error = lab.querySelector('.error')?.textContent;
      const state = lab.getAttribute('data-state');
      if (state === 'done' || (error && state === 'idle'))
        return { error, verdict: lab.querySelector('.verdict')?.textContent };
    }
  });
  if (outcome.error) throw new Error(outcome.error);
  return /** @type {string} */ (outcome.verdict);
}

/**
 * The cells of the first row with this heading.
 * @param {import('playwright-core').Page} page
 * @param {string} heading
 */
export function cells(page, heading) {
  const rows = page.getByRole('row').filter({ has: page.getByRole('rowheader', { name: heading }) });
  return rows.first().getByRole('cell').allTextContents();
}
