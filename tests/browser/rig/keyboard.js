// Uses a page by its keyboard alone.

/** @typedef {import('playwright-core').Page} Page */

const MOST_STOPS = 400;

/** Runs in the page. Notes the control that has the focus, and says what is wrong with it. */
function inspectFocus() {
  let control = document.activeElement;
  while (control?.shadowRoot?.activeElement) control = control.shadowRoot.activeElement;
  /** @type {Set<Element>} */
  const reached = Reflect.get(window, 'reached');
  if (!control || control === document.body || reached.has(control)) return { isOver: true };
  reached.add(control);
  // A hidden input shows its focus on its label.
  const drawn = [control, control.closest('label'), control.nextElementSibling].filter((part) => part !== null);
  const isMarked = drawn.some((part) => getComputedStyle(part).outlineStyle !== 'none');
  const { top, bottom } = control.getBoundingClientRect();
  const fault = (!isMarked && 'shows no focus') || ((bottom < 0 || top > innerHeight) && 'is out of view');
  return { isOver: false, fault: fault && `${control.outerHTML.slice(0, 90)} ${fault}` };
}

/** Runs in the page. Goes to its top, and notes the controls. Arrow keys move within a group, which Tab enters once. */
function begin() {
  const roots = [document, ...[...document.querySelectorAll('photo-finish')].flatMap((own) => own.shadowRoot ?? [])];
  const kinds = ':is(a[href], button, input, select, textarea, summary):not(:disabled, [type=radio], [tabindex="-1"])';
  const controls = roots.flatMap((root) => [...root.querySelectorAll(kinds)]);
  const due = controls.filter((control) => control.checkVisibility({ visibilityProperty: true }));
  Object.assign(window, { due, reached: new Set() });
  const top = Object.assign(document.createElement('div'), { tabIndex: -1 });
  document.body.prepend(top);
  top.focus();
}

/** Runs in the page. */
function unreached() {
  /** @type {Set<Element>} */
  const reached = Reflect.get(window, 'reached');
  /** @type {Element[]} */
  const due = Reflect.get(window, 'due');
  return due
    .filter((control) => control.isConnected && !reached.has(control))
    .map((control) => `${control.outerHTML.slice(0, 90)} is never reached`);
}

/**
 * Presses Tab from the top to the end, and returns all that would hinder someone without a pointer.
 * @param {Page} page
 */
export async function tabFaults(page) {
  await page.evaluate(begin);
  const faults = [];
  for (let stop = 0; stop < MOST_STOPS; stop++) {
    await page.keyboard.press('Tab');
    const { isOver, fault } = await page.evaluate(inspectFocus);
    if (isOver) break;
    if (fault) faults.push(fault);
  }
  return [...faults, ...(await page.evaluate(unreached))];
}

/**
 * Presses Tab until this control has the focus, and then Enter.
 * @param {import('playwright-core').Locator} control
 */
export async function tabAndEnter(control) {
  const { keyboard } = control.page();
  await control.waitFor();
  await control.page().evaluate(begin);
  for (let stop = 0; !(await control.evaluate((own) => own.matches(':focus'))); stop++) {
    if (stop === MOST_STOPS) throw new Error(`Tab never reaches ${control}`);
    await keyboard.press('Tab');
  }
  await keyboard.press('Enter');
}
