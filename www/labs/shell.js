// What every lab has: one question, one button, a live picture and a verdict.

import { button, element, errorLine } from '../embed/dom.js';
import { remembered } from '../page/history.js';
import { costLine } from '../embed/poster.js';
import { runtime } from '../embed/runtime.js';
import { LABS } from './catalog.js';
import { Inputs } from './inputs.js';
import { Options } from './options.js';

/** Drawing takes processor time from what is being timed. */
const FRAME_MS = 150;

/** @type {import('../embed.js').RaceReport | undefined} Of a widget in this document. Only the page keeps a history. */
let lastReport;

/** @template State */
class Shell {
  node = element('div', { class: 'lab', part: 'lab', 'data-state': 'idle' });
  #lab;
  #isFrame;
  #options;
  #state;
  #inputs;
  #button;
  #cost = element('span');
  #status = element('div');
  #verdict = element('p', { class: 'verdict', part: 'verdict', role: 'status' });
  #picture = element('div', { class: 'picture' });
  /** @type {import('../photofinish-page.js').Mounted | undefined} */
  #live;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #frame;
  #isWhole = false;
  #isClosed = false;

  /**
   * @param {import('./lab.d.ts').Lab<State>} lab
   * @param {URLSearchParams} parameters
   * @param {boolean} isFrame
   */
  constructor(lab, parameters, isFrame) {
    this.#lab = lab;
    this.#isFrame = isFrame;
    this.#state = lab.start(this.#last());
    this.#options = new Options(
      lab,
      parameters,
      () => this.#last(),
      () => this.#showCost(),
    );
    this.#inputs = new Inputs(lab.examples ?? [], () => this.#draw());
    this.#button = button(lab.action, () => this.run(), 'primary');
    this.node.append(
      element('h2', {}, lab.question),
      this.#options.choices,
      element('p', { class: 'offer' }, this.#button, this.#cost),
      this.#status,
      this.#verdict,
      this.#picture,
      this.#inputs.node,
      element('p', { class: 'hint' }, lab.method),
      this.#options.details,
    );
    this.node.addEventListener('keydown', ({ key }) => key === 'Escape' && this.#live?.stop());
    if (lab.inputs) document.addEventListener('result', this.#onRace);
    this.#showCost();
    this.#draw();
  }

  async run() {
    if (this.node.dataset.state === 'busy') return;
    this.#enter('busy');
    try {
      const module = await runtime();
      if (this.#isClosed) return;
      const parameters = this.#options.parameters();
      if (this.#lab.usesTestSet && !module.readTestSet(parameters.get('set') ?? '').length) {
        throw new Error(
          'This lab needs expected answers. Give the test set an “expected” column, or empty it for the built-in one.',
        );
      }
      if (!this.#live) this.#status.replaceChildren();
      this.#status.querySelector(':scope > .error')?.remove();
      this.#live ??= module.mountLab(this.#status, parameters, this.#isFrame, (state) => this.#enter(state));
      this.#enter('idle');
      this.#live.experiment(parameters, this.#script({ parameters, grading: module }));
    } catch (error) {
      this.#status.querySelector(':scope > .error')?.remove();
      this.#status.prepend(errorLine(error));
      this.#enter('idle');
    }
  }

  close() {
    this.#isClosed = true;
    this.#live?.unmount();
    document.removeEventListener('result', this.#onRace);
  }

  #last() {
    return lastReport ?? remembered()[0]?.race.report;
  }

  /** @param {CustomEvent<import('../embed.js').RaceReport>} event */
  #onRace = ({ detail }) => {
    if (!detail?.lanes || this.node.dataset.state === 'busy') return;
    this.#state = this.#lab.start((lastReport = detail));
    this.#showCost();
    this.#draw();
  };

  /**
   * @param {Pick<import('./lab.d.ts').Setup, 'parameters' | 'grading'>} given
   * @returns {import('../photofinish-page.js').Script}
   */
  #script(given) {
    /** @type {import('./lab.d.ts').Steps} */
    let steps;
    /** @type {import('./lab.d.ts').Step | undefined} */
    let step;
    let progress = {};
    return {
      begin: (lanes) => {
        [this.#state, this.#isWhole] = [this.#lab.start(this.#last()), false];
        steps = this.#lab.run(this.#state, { ...given, lanes, advance: (done, all) => (progress = { done, all }) });
      },
      next: (reply) => {
        step = steps.next(reply).value ?? undefined;
        this.#isWhole = !step;
        this.#drawSoon();
        return step && { ...step, ...progress };
      },
      hear: (news) => {
        step?.hear?.(news);
        this.#drawSoon();
      },
    };
  }

  /** @param {string} state */
  #enter(state) {
    this.node.dataset.state = state;
    this.#button.ariaDisabled = this.#verdict.ariaBusy = `${state === 'busy'}`;
    this.#draw();
  }

  #showCost() {
    this.#cost.replaceChildren(costLine(this.#options.parameters(), !this.#isFrame, 'run'));
  }

  #drawSoon() {
    this.#frame ??= setTimeout(() => this.#draw(), FRAME_MS);
  }

  #draw() {
    clearTimeout(this.#frame);
    this.#frame = undefined;
    try {
      const { verdict, picture } = this.#lab.draw(
        this.#state,
        this.#inputs.read(this.#lab.inputs?.(this.#state) ?? []),
      );
      const label = this.#lab.inputs ? 'Estimate' : this.#isWhole ? '' : 'So far';
      this.#verdict.replaceChildren(
        ...(verdict && label ? [element('span', { class: 'caption' }, label), ' '] : []),
        verdict,
      );
      this.#picture.replaceChildren(...picture);
    } catch (error) {
      this.#verdict.replaceChildren();
      this.#picture.replaceChildren(errorLine(error));
    }
  }
}

/**
 * @param {URLSearchParams} parameters
 * @param {boolean} isFrame
 * @returns {Promise<Pick<Shell<unknown>, 'node' | 'run' | 'close'>>}
 */
export async function openLab(parameters, isFrame) {
  const name = parameters.get('lab') ?? '';
  const entry = LABS.get(name.trim().toLowerCase());
  if (!entry) throw new Error(`There is no lab called “${name}”, only ${[...LABS.keys()].join(', ')}.`);
  return new Shell((await entry.load()).default, parameters, isFrame);
}
