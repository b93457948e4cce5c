// <photo-finish>: a poster until the reader asks, and then the Leptos widget, with a race, a lab or a report's test.

import { button, element, errorLine, whenSeen } from './dom.js';
import { PARAMETERS, isOn, readLanes } from './lanes.js';
import { poster } from './poster.js';

export const ATTRIBUTES = [
  ...PARAMETERS,
  'autorun',
  'replay',
  'report',
  'lab',
  'set',
  'inputs',
  'grade',
  'answer-tokens',
  'sampled',
  'prompt-column',
  'expected-column',
];

let isFrame = false;

/** In a frame the attributes come from a link, so no foreign server is contacted unasked. */
export function distrustAttributes() {
  isFrame = true;
}

/**
 * Resolves once they have loaded, or failed to.
 * @param {ShadowRoot} root
 * @param {URL[]} sheets
 */
function addStyles(root, sheets) {
  const links = sheets.map(({ href }) => element('link', { rel: 'stylesheet', href, crossorigin: '' }));
  root.append(...links);
  return Promise.all(links.map((link) => new Promise((resolve) => (link.onload = link.onerror = resolve))));
}

/** Those of any element, and those that frameworks add. */
const GENERAL = /^(class|exportparts|(data|aria|v|x|ng|hx)-|on|item|client)|[^a-z-]/;

/** @param {HTMLElement} widget */
function unknownAttributes(widget) {
  const known = new Set(ATTRIBUTES);
  for (const property in widget) known.add(property.toLowerCase());
  return widget.getAttributeNames().filter((name) => !known.has(name) && !GENERAL.test(name));
}

export function defineElement() {
  class PhotoFinish extends HTMLElement {
    static observedAttributes = ATTRIBUTES;

    #root = this.attachShadow({ mode: 'open' });
    #frame = element('div', { class: 'frame', part: 'frame', hidden: '' });
    /** It has the host page's text colour, and widget.css makes a change of that an event. */
    #probe = element('span', { class: 'probe' });
    #unknown = element('p', { class: 'unknown' });
    /** @type {Promise<unknown> | undefined} */
    #styles;
    /** @type {import('../photofinish-page.js').Mounted | undefined} */
    #live;
    /** @type {Promise<unknown> | undefined} */
    #lateStyles;
    /** @type {IntersectionObserver | undefined} */
    #watcher;
    /** @type {{ key: string } | undefined} The attributes on show. Work that began for earlier ones is dropped. */
    #shown;
    /** @type {HTMLElement | undefined} A report stays on show while its test runs again. */
    #report;

    constructor() {
      super();
      this.#root.append(this.#probe, this.#unknown, this.#frame);
      this.#probe.addEventListener('transitionend', () => this.#followScheme());
      // Docs sites take single keys as shortcuts, and cannot see that a field in here has the focus.
      for (const type of ['keydown', 'keypress', 'keyup']) {
        this.#root.addEventListener(type, (event) => {
          if (event.target instanceof Element && event.target.matches('textarea, input')) event.stopPropagation();
        });
      }
    }

    connectedCallback() {
      this.#styles ??= addStyles(this.#root, [
        new URL('../styles/theme.css', import.meta.url),
        new URL('../styles/widget.css', import.meta.url),
      ]);
      this.#styles.then(() => {
        this.#followScheme();
        this.#frame.hidden = false;
      });
      this.attributeChangedCallback();
    }

    disconnectedCallback() {
      this.attributeChangedCallback();
    }

    /** Several changes count as one, and an element that is only moved carries on. */
    attributeChangedCallback() {
      queueMicrotask(() => this.#update());
    }

    /** Light text means a dark page, however the page chose it. */
    #followScheme() {
      const lightness = /^oklab\(([\d.]+)/.exec(getComputedStyle(this.#probe).color)?.[1];
      if (lightness) this.#frame.dataset.scheme = Number(lightness) > 0.65 ? 'dark' : 'light';
    }

    async #update() {
      this.#unknown.textContent = unknownAttributes(this)
        .map((name) => `There is no attribute “${name}”, so it has no effect.`)
        .join(' ');
      const key = this.isConnected ? JSON.stringify(ATTRIBUTES.map((name) => this.getAttribute(name))) : '';
      if (key === this.#shown?.key) return;
      const shown = (this.#shown = { key });
      this.#watcher?.disconnect();
      const isLab = this.hasAttribute('lab');
      const isReport = !isLab && this.hasAttribute('report');
      if (!this.isConnected || isReport || this.#report) {
        this.#live?.unmount();
        this.#live = this.#report = undefined;
        this.#frame.replaceChildren();
        if (!this.isConnected) return;
      }
      const { pairs, recording } = isLab ? {} : await this.#readRecording(isReport);
      if (shown !== this.#shown) return;
      if (isReport && !pairs)
        return this.#frame.replaceChildren(recording ?? errorLine('The attribute report needs the address of one.'));
      if (isReport) this.#report = recording;
      const parameters = new URLSearchParams(pairs);
      // Saved lanes would otherwise win over the tag's preset.
      if (this.hasAttribute('preset') || this.hasAttribute('lanes'))
        for (const name of ['preset', 'lanes', 'reference']) parameters.delete(name);
      for (const name of ATTRIBUTES) if (this.hasAttribute(name)) parameters.set(name, this.getAttribute(name) ?? '');

      const mayAsk = !isFrame;
      const wake = (/** @type {boolean} */ starts) => this.#wake(parameters, starts);
      const lanes =
        !isLab && (isReport ? readLanes(parameters, []) || readLanes(parameters, [], 1) : readLanes(parameters));
      // A recording of its author's own files still plays.
      const view =
        lanes && (lanes.haveAddresses || (pairs && !this.hasAttribute('model') && !this.hasAttribute('lanes')))
          ? poster(parameters, lanes, { recording, onRun: () => wake(true), mayAsk })
          : isLab && (await import('./lab-poster.js').catch(() => undefined))?.labPoster(parameters, { mayAsk, wake });
      if (shown !== this.#shown) return;
      const runs = isOn(this.getAttribute('autorun'));
      // Only the widget itself can say what is wrong with an attribute. A lab does so once it is in view.
      if (this.#live || !(view || isLab)) wake(false);
      else this.#frame.replaceChildren(view || '');
      if (runs || (!this.#live && !view && isLab)) this.#watcher = whenSeen(this.#frame, () => wake(runs));
    }

    /** All that a poster does without. */
    #addLateStyles() {
      return (this.#lateStyles ??= addStyles(this.#root, [
        new URL('../styles/controls.css', import.meta.url),
        new URL('../styles/race.css', import.meta.url),
        new URL('../styles/figures.css', import.meta.url),
        new URL('../styles/labs.css', import.meta.url),
        new URL('../styles/widget-race.css', import.meta.url),
      ]));
    }

    /**
     * @param {boolean} isReport
     * @returns {Promise<{ pairs?: [string, string][], recording?: HTMLElement }>}
     */
    async #readRecording(isReport) {
      const address = this.getAttribute(isReport ? 'report' : 'replay');
      if (!address) return {};
      try {
        const [{ fetchRecording }] = await Promise.all([import('./recording.js'), this.#addLateStyles()]);
        if (isFrame && new URL(address, location.href).origin !== location.origin)
          throw new Error(`A frame ${isReport ? 'shows only reports' : 'replays only races'} from its own site.`);
        return await fetchRecording(address, isReport);
      } catch (error) {
        return { recording: errorLine(error) };
      }
    }

    /**
     * @param {URLSearchParams} parameters
     * @param {boolean} starts
     */
    async #wake(parameters, starts) {
      const shown = this.#shown;
      this.#frame.querySelector('.poster .offer button')?.replaceChildren('Starting…');
      try {
        const loading = import('./runtime.js').then(({ runtime }) => runtime());
        const [{ mountWidget }] = await Promise.all([loading, this.#addLateStyles()]);
        if (shown !== this.#shown) return;
        if (!this.#live) {
          const hadFocus = this.#root.activeElement;
          const holder = element('div');
          this.#frame.replaceChildren(this.#report ?? '', holder);
          this.#live = mountWidget(holder, parameters, isFrame);
          holder.tabIndex = -1;
          // A lab is drawn a moment later.
          if (hadFocus)
            /** @type {HTMLElement} */ (holder.querySelector('.actions button') ?? holder).focus({
              preventScroll: true,
            });
        }
        this.#live.fill(parameters, starts);
      } catch (error) {
        if (shown !== this.#shown) return;
        const again = button('Try again', () => this.#wake(parameters, starts), 'primary');
        this.#frame.replaceChildren(element('div', { class: 'poster' }, errorLine(error), element('p', {}, again)));
      }
    }
  }
  customElements.define('photo-finish', PhotoFinish);
}
