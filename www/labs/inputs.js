// The numbers that an estimate starts from. Each says where it comes from, until the visitor changes it.

import { button, element } from '../embed/dom.js';

export class Inputs {
  node = element('div', { class: 'inputs' });
  #grid = element('div', { class: 'fields' });
  /** @type {Map<string, { field: HTMLInputElement, label: Text, origin: HTMLElement }>} */
  #drawn = new Map();
  #onChange;

  /**
   * @param {[string, Record<string, number>][]} examples
   * @param {() => void} onChange
   */
  constructor(examples, onChange) {
    this.#onChange = onChange;
    const chips = examples.map(([label, values]) => button(label, () => this.#fill(values, `As in ${label}`), 'chip'));
    if (chips.length)
      this.node.append(element('div', { class: 'chips', role: 'group', 'aria-label': 'Examples' }, ...chips));
  }

  /**
   * Shows the inputs, and returns their values by name. It throws if one is out of range.
   * @param {import('./lab.d.ts').Input[]} inputs
   */
  read(inputs) {
    const texts = inputs.map((input) => this.#show(input));
    return Object.fromEntries(
      inputs.map(({ name, label, least, most }, index) => {
        const value = Number(texts[index].trim().replace(',', '.') || NaN);
        if (!(value >= least && value <= most))
          throw new Error(`“${label}” must be a number from ${least} to ${most}, not “${texts[index]}”.`);
        return [name, value];
      }),
    );
  }

  /** @param {import('./lab.d.ts').Input} input */
  #show({ name, label, value, origin }) {
    let drawn = this.#drawn.get(name);
    if (!drawn) {
      const field = element('input', { inputmode: 'decimal', autocomplete: 'off' });
      field.addEventListener('input', () => this.#fill({ [name]: field.value }, 'Your figure'));
      this.#drawn.set(name, (drawn = { field, label: new Text(), origin: element('small') }));
      this.#grid.append(element('div', { class: 'field' }, element('label', {}, drawn.label, field), drawn.origin));
      if (!this.#grid.parentNode) this.node.append(this.#grid);
    }
    drawn.label.data = label;
    if (!drawn.field.dataset.isOwn)
      [drawn.field.value, drawn.origin.textContent] = [`${Number(value.toPrecision(4))}`, origin];
    return drawn.field.value;
  }

  /**
   * @param {Record<string, number | string>} values
   * @param {string} origin
   */
  #fill(values, origin) {
    for (const [name, drawn] of this.#drawn) {
      if (!(name in values)) continue;
      if (drawn.field.value !== `${values[name]}`) drawn.field.value = `${values[name]}`;
      [drawn.field.dataset.isOwn, drawn.origin.textContent] = ['true', origin];
    }
    this.#onChange();
  }
}
