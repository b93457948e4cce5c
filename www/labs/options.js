// The lanes that a lab offers, and its other options. They start from the tag's attributes.

import { button, element } from '../embed/dom.js';
import { isOn, usualModel } from '../embed/poster.js';

export class Options {
  choices = element('div', { class: 'chips', role: 'group', 'aria-label': 'Ready-made lanes' });
  details = element('details', {}, element('summary', {}, 'Options'));
  #lab;
  #given;
  #last;
  /** @type {Map<string, HTMLInputElement | HTMLTextAreaElement>} By parameter. */
  #fields = new Map();
  #chat = element('input', { type: 'checkbox' });

  /**
   * @param {import('./lab.d.ts').Lab<any>} lab
   * @param {URLSearchParams} given
   * @param {() => import('../embed.js').RaceReport | undefined} last
   * @param {() => void} onChange
   */
  constructor(lab, given, last, onChange) {
    this.#lab = lab;
    this.#given = given;
    this.#last = last;
    this.#chat.checked = isOn(given.get('chat'));
    const fields = [
      this.#field('model', 'Model'),
      this.#field('lanes', 'Lanes', 'wide'),
      this.#field('max-tokens', 'Max tokens'),
      this.#field('backend', 'Backend'),
    ];
    if (lab.usesTestSet)
      fields.push(this.#field('set', 'Test set, as CSV or JSONL with “prompt” and “expected”', 'whole'));
    this.details.append(
      element(
        'div',
        { class: 'fields' },
        ...fields,
        element('label', { class: 'whole' }, this.#chat, ' Prompts are chat messages'),
      ),
    );
    this.details.addEventListener('change', () => {
      this.#refresh();
      onChange();
    });
    this.#refresh();
  }

  /** What the lab runs with. */
  parameters() {
    const parameters = new URLSearchParams([...this.#given].filter(([name]) => name !== 'reference'));
    parameters.set('chat', `${this.#chat.checked}`);
    for (const [name, field] of this.#fields) parameters.set(name, field.value);
    for (const [name, value] of Object.entries(this.#defaults()))
      if (!parameters.get(name)?.trim()) parameters.set(name, value);
    return parameters;
  }

  #value(/** @type {string} */ name) {
    return this.#fields.get(name)?.value.trim() ?? '';
  }

  /** A model that was asked for wins over the last race's. */
  #offered() {
    const model = this.#value('model');
    return this.#lab.choices(model || usualModel(this.#chat.checked), model ? undefined : this.#last());
  }

  /** @returns {Record<string, string>} */
  #defaults() {
    const isChat = this.#chat.checked;
    return { model: usualModel(isChat), lanes: this.#offered()[0][1], backend: 'auto', ...this.#lab.settings(isChat) };
  }

  /**
   * @param {string} name
   * @param {string} label
   */
  #field(name, label, width = '') {
    const field = element(name === 'set' ? 'textarea' : 'input', { spellcheck: 'false', autocomplete: 'off' });
    field.value = this.#given.get(name) ?? '';
    this.#fields.set(name, field);
    return element('label', { class: `field ${width}` }, label, field);
  }

  #refresh() {
    const [defaults, offered] = [this.#defaults(), this.#offered()];
    for (const [name, field] of this.#fields)
      field.placeholder = defaults[name] ?? 'Left empty, the built-in set runs.';
    const chips = offered.map(([label, lanes], index) => {
      const choose = () => {
        const field = /** @type {HTMLInputElement} */ (this.#fields.get('lanes'));
        field.value = index ? lanes : '';
        field.dispatchEvent(new Event('change', { bubbles: true }));
        this.choices.querySelectorAll('button')[index].focus();
      };
      return Object.assign(button(label, choose, 'chip'), {
        ariaPressed: `${lanes === (this.#value('lanes') || defaults.lanes)}`,
      });
    });
    this.choices.replaceChildren(...(chips.length > 1 ? chips : []));
  }
}
