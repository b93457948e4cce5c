// Shows a report of `photofinish eval`, with no WebAssembly and no model. `crates/tasks/src/report.rs` writes it.

import { element } from './dom.js';
import { having, isAmount, isText, listOf, orNull, provenance } from './saved-file.js';

/**
 * @typedef {object} ReportLane
 * @property {string} name
 * @property {number} right
 * @property {number} graded
 * @property {{ value: number, low: number, high: number } | null} accuracy
 * @property {{ name: string, right: number, graded: number }[]} fields
 * @property {number | null} turnedWrong
 * @property {number | null} turnedRight
 * @property {number} weightBytes
 * @property {number} medianMs
 */
/** @typedef {{ prompt: string, expected: string, answers: { text: string, right: boolean }[] }} Flip */
/** @typedef {{ device: string, recordedAt: string, verdict: string[], notes: string[], reference: number, lanes: ReportLane[], flips: Flip[] }} Report */

const HEADINGS = ['Lane', 'Accuracy', 'Right', 'Turned wrong', 'Turned right', 'Weights', 'Time'];
const SHOWN_FLIPS = 200;

/** @type {import('./saved-file.js').Kind} */
export const REPORT = {
  format: 'photofinish-report',
  version: 1,
  noun: 'report',
  verb: 'shown',
  source: '“photofinish eval --report”',
  // It holds a test set of up to 16 MiB as a JSON string, and the flips.
  maxBytes: 60_000_000,
  fields: {
    verdict: listOf(isText),
    notes: listOf(isText),
    reference: Number.isInteger,
    lanes: listOf(
      having({
        name: isText,
        right: isAmount,
        graded: isAmount,
        accuracy: orNull(having({ value: isAmount, low: isAmount, high: isAmount })),
        fields: listOf(having({ name: isText, right: isAmount, graded: isAmount })),
        turnedWrong: orNull(isAmount),
        turnedRight: orNull(isAmount),
        weightBytes: isAmount,
        medianMs: isAmount,
      }),
    ),
    flips: listOf(
      having({
        prompt: isText,
        expected: isText,
        answers: listOf(having({ text: isText, right: (right) => typeof right === 'boolean' })),
      }),
    ),
  },
  misfit: (/** @type {Report} */ { lanes, reference, flips }) =>
    (!lanes[reference] || flips.some(({ answers }) => answers.length !== lanes.length)) && 'a lane is missing',
};

const percent = (/** @type {number} */ share) => `${(share * 100).toFixed(1)}%`;

/**
 * @param {Report} report
 * @param {number} lane
 */
const tag = ({ lanes }, lane) =>
  element('span', { class: `tag lane-${lane % 4}`, title: lanes[lane].name }, lanes[lane].name);

/** @param {Report} report */
function table(report) {
  const rows = report.lanes.map(
    ({ accuracy, right, graded, turnedWrong, turnedRight, weightBytes, medianMs }, lane) => {
      const cells = [
        accuracy
          ? [percent(accuracy.value), element('small', {}, `${percent(accuracy.low)} to ${percent(accuracy.high)}`)]
          : ['–'],
        [`${right} of ${graded}`],
        [`${turnedWrong ?? '–'}`],
        [`${turnedRight ?? '–'}`],
        [`${(weightBytes / 1e6).toFixed(weightBytes < 1e8 ? 1 : 0)} MB`],
        [medianMs < 1000 ? `${medianMs.toFixed(medianMs < 10 ? 1 : 0)} ms` : `${(medianMs / 1000).toFixed(2)} s`],
      ];
      const cell = (/** @type {(Node | string)[]} */ parts, /** @type {number} */ at) =>
        element('td', { 'data-label': HEADINGS[at + 1] }, ...parts);
      return element('tr', {}, element('th', { scope: 'row' }, tag(report, lane)), ...cells.map(cell));
    },
  );
  const head = element(
    'thead',
    {},
    element('tr', {}, ...HEADINGS.map((heading) => element('th', { scope: 'col' }, heading))),
  );
  const about = {
    class: 'table',
    role: 'group',
    'aria-label': 'The recorded accuracy, size and time of every lane',
    tabindex: '0',
  };
  return element('div', about, element('table', {}, head, element('tbody', {}, ...rows)));
}

/** @param {Report} report */
function flipList(report) {
  const { flips, reference } = report;
  const item = (/** @type {Flip} */ { prompt, expected, answers }) => {
    const lines = answers.map(({ text, right }, lane) => {
      const grade = `${right ? '✓' : '✗'} ${right === answers[reference].right ? '' : 'turned '}${right ? 'right' : 'wrong'}`;
      return element(
        'p',
        {},
        tag(report, lane),
        element('span', { class: 'grade' }, grade),
        element('bdi', {}, text.replaceAll('\n', '↵')),
      );
    });
    return element(
      'li',
      {},
      element('b', {}, element('bdi', {}, prompt), ' → ', element('bdi', {}, expected)),
      ...lines,
    );
  };
  if (!flips.length) return element('p', { class: 'hint' }, 'No answer flipped.');
  const extent = flips.length > SHOWN_FLIPS ? `the first ${SHOWN_FLIPS} of ${flips.length}` : flips.length;
  const list = element('ul', { class: 'flips' }, ...flips.slice(0, SHOWN_FLIPS).map(item));
  return element(
    'details',
    flips.length > 3 ? {} : { open: '' },
    element('summary', {}, `Answers that flipped: ${extent}`),
    list,
  );
}

/** @param {Report} report */
export function showReport(report) {
  const scored = report.lanes.filter(({ fields }) => fields.length);
  const fields = scored.map(
    ({ name, fields }) =>
      `${name} by field: ${fields.map(({ name, right, graded }) => `${name} ${right} of ${graded}`).join(', ')}.`,
  );
  return element(
    'div',
    { class: 'report' },
    element(
      'p',
      { class: 'hint' },
      element('b', {}, 'A report. '),
      `${provenance(report)}. A time is the median of an answer there.`,
    ),
    table(report),
    ...report.verdict.map((sentence) => element('p', {}, sentence)),
    element('p', { class: 'hint' }, [...fields, ...report.notes].join(' ')),
    flipList(report),
  );
}
