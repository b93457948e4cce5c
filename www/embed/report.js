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
 * @property {boolean} [isHosted]
 * @property {number | null} [fileBytes]
 * @property {number | null} [cost] In dollars for 1,000 answers.
 * @property {{ expected: string, answered: string, count: number }[]} [confusions]
 * @property {{ threshold: number, handedOver: number, accuracy: number, meanMs: number, cost: number | null }[]} [routing]
 */
/** @typedef {{ prompt: string, expected: string, answers: { text: string, right: boolean }[] }} Flip */
/** @typedef {{ device: string, recordedAt: string, verdict: string[], notes: string[], reference: number, lanes: ReportLane[], flips: Flip[] }} Report */

const HEADINGS = ['Lane', 'Accuracy', 'Right', 'Turned wrong', 'Turned right', 'Weights', 'Time'];
const ROUTING_HEADINGS = ['Threshold', 'Handed over', 'Accuracy', 'Mean time'];
const COST = 'Cost of 1,000';
const SHOWN_FLIPS = 200;

/**
 * For a field that not every report has.
 * @param {(value: any) => boolean} fits
 */
const ifThere = (fits) => (/** @type {unknown} */ value) => value === undefined || fits(value);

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
        fileBytes: ifThere(orNull(isAmount)),
        cost: ifThere(orNull(isAmount)),
        confusions: ifThere(listOf(having({ expected: isText, answered: isText, count: isAmount }))),
        routing: ifThere(
          listOf(
            having({
              threshold: isAmount,
              handedOver: isAmount,
              accuracy: isAmount,
              meanMs: isAmount,
              cost: orNull(isAmount),
            }),
          ),
        ),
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

const size = (/** @type {number} */ bytes) => `${(bytes / 1e6).toFixed(bytes < 1e8 ? 1 : 0)} MB`;
const time = (/** @type {number} */ ms) =>
  ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(2)} s`;
const dollars = (/** @type {number} */ cost) => `$${Number(cost.toPrecision(3))}`;

/**
 * @param {string} label
 * @param {string[]} headings
 * @param {(Node | string)[][][]} rows Each has a cell's parts for each heading, and may have more cells.
 */
function table(label, headings, rows) {
  const cell = (/** @type {(Node | string)[]} */ parts, /** @type {number} */ at) =>
    at ? element('td', { 'data-label': headings[at] }, ...parts) : element('th', { scope: 'row' }, ...parts);
  const head = element('tr', {}, ...headings.map((heading) => element('th', { scope: 'col' }, heading)));
  const body = rows.map((cells) => element('tr', {}, ...cells.slice(0, headings.length).map(cell)));
  const about = { class: 'table', role: 'group', 'aria-label': label, tabindex: '0' };
  return element('div', about, element('table', {}, element('thead', {}, head), element('tbody', {}, ...body)));
}

/** @param {Report} report */
function laneTable(report) {
  const row = (/** @type {ReportLane} */ own, /** @type {number} */ lane) => {
    const { accuracy, cost, isHosted } = own;
    return [
      [tag(report, lane)],
      accuracy
        ? [percent(accuracy.value), element('small', {}, `${percent(accuracy.low)} to ${percent(accuracy.high)}`)]
        : ['–'],
      [`${own.right} of ${own.graded}`],
      [`${own.turnedWrong ?? '–'}`],
      [`${own.turnedRight ?? '–'}`],
      [isHosted ? 'hosted' : size(own.fileBytes ?? own.weightBytes)],
      [time(own.medianMs)],
      [typeof cost === 'number' ? dollars(cost) : isHosted ? '–' : 'none'],
    ];
  };
  const hasCost = report.lanes.some(({ cost }) => typeof cost === 'number');
  const headings = hasCost ? [...HEADINGS, COST] : HEADINGS;
  return table('The recorded accuracy, size and time of every lane', headings, report.lanes.map(row));
}

/**
 * @param {Report} report
 * @param {ReportLane} lane
 */
function routing(report, { name, routing = [] }) {
  if (!routing.length) return [];
  const strong = report.lanes[report.reference].name;
  const rows = routing.map(({ threshold, handedOver, accuracy, meanMs, cost }) =>
    [`${threshold}`, percent(handedOver), percent(accuracy), time(meanMs), dollars(cost ?? 0)].map((text) => [text]),
  );
  const headings = routing[0].cost === null ? ROUTING_HEADINGS : [...ROUTING_HEADINGS, COST];
  const lead = `${name} can hand a message to ${strong} when it is less sure than a threshold. This is worked out from the answers of both.`;
  return [element('p', {}, lead), table(`What routing from ${name} gives`, headings, rows)];
}

/** @param {ReportLane} lane */
function confused({ name, confusions = [] }) {
  const said = confusions.map(({ expected, answered, count }) => `“${answered}” for “${expected}” (${count}×)`);
  return said.length ? [`${name} most often gave ${said.join(', ')}.`] : [];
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
    laneTable(report),
    ...report.verdict.map((sentence) => element('p', {}, sentence)),
    ...report.lanes.flatMap((lane) => routing(report, lane)),
    element('p', { class: 'hint' }, [...fields, ...report.lanes.flatMap(confused), ...report.notes].join(' ')),
    flipList(report),
  );
}
