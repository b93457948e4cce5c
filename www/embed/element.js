// <photo-finish>: a poster until the reader asks, and then the Leptos widget. Or else a lab.

import { element, errorLine, whenSeen } from './dom.js';
import { PARAMETERS, isOn, poster, readLanes } from './poster.js';

export const ATTRIBUTES = [...PARAMETERS, 'autorun', 'replay', 'lab', 'set'];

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

export function defineElement() {
  class PhotoFinish extends HTMLElement {
    static observedAttributes = ATTRIBUTES;

    #root = this.attachShadow({ mode: 'open' });
    #frame = element('div', { class: 'frame', part: 'frame', hidden: '' });
    /** It has the host page's text colour, and widget.css makes a change of that an event. */
    #probe = element('span', { class: 'probe' });
    /** @type {Promise<unknown> | undefined} */
    #styles;
    /** @type {import('../photofinish-page.js').Mounted | undefined} */
    #live;
    /** @type {{ close(): void } | undefined} */
    #lab;
    /** @type {Promise<unknown> | undefined} */
    #labStyles;
    /** @type {IntersectionObserver | undefined} */
    #watcher;
    /** @type {{ key: string } | undefined} The attributes on show. Work that began for earlier ones is dropped. */
    #shown;

    constructor() {
      super();
      this.#root.append(this.#probe, this.#frame);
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
        new URL('../styles/controls.css', import.meta.url),
        new URL('../styles/race.css', import.meta.url),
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
      const key = this.isConnected ? JSON.stringify(ATTRIBUTES.map((name) => this.getAttribute(name))) : '';
      if (key === this.#shown?.key) return;
      const shown = (this.#shown = { key });
      this.#watcher?.disconnect();
      this.#lab?.close();
      this.#lab = undefined;
      if (!this.isConnected || this.hasAttribute('lab')) {
        this.#live?.unmount();
        this.#live = undefined;
        this.#frame.replaceChildren();
        return this.isConnected && this.#showLab();
      }
      const { pairs, replay } = await this.#readReplay();
      if (shown !== this.#shown) return;
      const parameters = new URLSearchParams(pairs);
      // Saved lanes would otherwise win over the tag's preset.
      if (this.hasAttribute('preset') || this.hasAttribute('lanes'))
        for (const name of ['lanes', 'reference']) parameters.delete(name);
      for (const name of PARAMETERS) if (this.hasAttribute(name)) parameters.set(name, this.getAttribute(name) ?? '');

      const onRun = () => this.#wake(parameters, true);
      // Only the widget itself can say what is wrong with an attribute.
      if (this.#live || !readLanes(parameters)) this.#wake(parameters, false);
      else this.#frame.replaceChildren(poster(parameters, { replay, onRun, mayAsk: !isFrame }));
      if (isOn(this.getAttribute('autorun'))) this.#watcher = whenSeen(this.#frame, onRun);
    }

    async #showLab() {
      const shown = this.#shown;
      const parameters = new URLSearchParams(
        ATTRIBUTES.filter((name) => this.hasAttribute(name)).map((name) => [name, this.getAttribute(name) ?? '']),
      );
      try {
        await (this.#labStyles ??= addStyles(this.#root, [new URL('../labs/labs.css', import.meta.url)]));
        const lab = await (await import('../labs/shell.js')).openLab(parameters, isFrame);
        if (shown !== this.#shown) return lab.close();
        this.#lab = lab;
        this.#frame.replaceChildren(lab.node);
        if (isOn(this.getAttribute('autorun'))) this.#watcher = whenSeen(this.#frame, () => lab.run());
      } catch (error) {
        if (shown === this.#shown) this.#frame.replaceChildren(errorLine(error));
      }
    }

    /** @returns {Promise<{ pairs?: [string, string][], replay?: HTMLElement }>} */
    async #readReplay() {
      const address = this.getAttribute('replay');
      if (!address) return {};
      try {
        const [{ fetchRace }, { replay }] = await Promise.all([import('./saved-race.js'), import('./replay.js')]);
        if (isFrame && new URL(address, location.href).origin !== location.origin)
          throw new Error('A frame replays only races from its own site.');
        const race = await fetchRace(address);
        return { pairs: race.parameters, replay: replay(race) };
      } catch (error) {
        return { replay: errorLine(error) };
      }
    }

    /**
     * @param {URLSearchParams} parameters
     * @param {boolean} starts
     */
    async #wake(parameters, starts) {
      const shown = this.#shown;
      this.#frame.querySelector('.offer button')?.replaceChildren('Starting…');
      try {
        const { mountWidget } = await (await import('./runtime.js')).runtime();
        if (shown !== this.#shown) return;
        if (!this.#live) {
          const [hadFocus, holder] = [this.#root.activeElement, element('div')];
          this.#frame.replaceChildren(holder);
          this.#live = mountWidget(holder, parameters, isFrame);
          if (hadFocus) holder.querySelector('button')?.focus({ preventScroll: true });
        }
        this.#live.fill(parameters, starts);
      } catch (error) {
        if (shown !== this.#shown) return;
        this.#frame.replaceChildren(
          poster(parameters, { replay: errorLine(error), onRun: () => this.#wake(parameters, true), mayAsk: false }),
        );
      }
    }
  }
  customElements.define('photo-finish', PhotoFinish);
}
