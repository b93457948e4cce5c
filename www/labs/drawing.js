// Tables, bars and plots. A series has a shape as well as a colour, and a table beside it has its figures.

import { element } from '../embed/dom.js';

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function shape(name, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, `${value}`);
  made.append(...children);
  return made;
}

/**
 * The first cell of a row is its heading.
 * @param {string} caption
 * @param {string[]} headings
 * @param {(Node | string)[][]} rows
 */
export function table(caption, headings, rows) {
  const head = element('tr', {}, ...headings.map((heading) => element('th', { scope: 'col' }, heading)));
  const body = rows.map(([name, ...cells]) =>
    element('tr', {}, element('th', { scope: 'row' }, name), ...cells.map((cell) => element('td', {}, cell))),
  );
  const whole = element(
    'table',
    {},
    element('caption', { class: 'caption' }, caption),
    element('thead', {}, head),
    element('tbody', {}, ...body),
  );
  return element('div', { class: 'sheet', role: 'group', 'aria-label': caption, tabindex: '0' }, whole);
}

/** @param {{ name: string, value: number, text: string, limit?: number }[]} rows A limit is a mark on the bar's rail. */
export function bars(rows) {
  const top = Math.max(
    ...rows.map(({ value, limit }) => Math.max(value || 0, limit ?? 0)).filter(Number.isFinite),
    1e-9,
  );
  const share = (/** @type {number} */ value) => `${Math.min(100, (100 * (value || 0)) / top)}%`;
  return element(
    'div',
    { class: 'bars' },
    ...rows.flatMap(({ name, value, text, limit }, index) => {
      const mark = limit ? [shape('line', { x1: share(limit), x2: share(limit), y1: 0, y2: '100%' })] : [];
      const bar = shape(
        'svg',
        { class: `lane-${index % 4}`, 'aria-hidden': 'true' },
        shape('rect', { width: share(value), height: '100%' }),
        ...mark,
      );
      return [element('span', {}, name), bar, element('b', {}, text)];
    }),
  );
}

/** The round number that an axis ends at. */
function axisTop(/** @type {number} */ value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}

const SIGNS = ['●', '■', '▲', '◆', '▼', '✚'];

/**
 * Both axes start at zero. A series of several points is joined by a line.
 * @param {{ x: string, y: string }} axes Their names, with units.
 * @param {{ name: string, isDashed?: boolean, points: { x: number, y: number, label?: string }[] }[]} series
 */
export function plot(axes, series) {
  const drawn = series.map((one) => ({ ...one, points: one.points.filter(({ x, y }) => Number.isFinite(x + y)) }));
  const points = drawn.flatMap((one) => one.points);
  const [right, top] = [
    axisTop(Math.max(0, ...points.map(({ x }) => x))),
    axisTop(Math.max(0, ...points.map(({ y }) => y))),
  ];
  // Percentages keep the text at its size on any width.
  const place = (/** @type {{ x: number, y: number }} */ { x, y }) => ({
    x: `${(100 * x) / right}%`,
    y: `${100 - (100 * y) / top}%`,
  });
  const tick = (/** @type {number} */ value) => `${Number(value.toPrecision(3))}`;
  const grid = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => {
    const { x, y } = place({ x: share * right, y: share * top });
    return [
      shape('line', { class: 'grid', x1: 0, x2: '100%', y1: y, y2: y }),
      shape('text', { class: 'tick', x: -8, y, dy: 4, 'text-anchor': 'end' }, tick(share * top)),
      shape('text', { class: 'tick', x, y: '100%', dy: 18, 'text-anchor': 'middle' }, tick(share * right)),
    ];
  });
  const marks = drawn.map(({ points, isDashed }, index) => {
    const places = points.map(place);
    const lines = places
      .slice(1)
      .map((to, from) => shape('line', { x1: places[from].x, y1: places[from].y, x2: to.x, y2: to.y }));
    const signs = places.map((at) => shape('text', { ...at, class: 'sign' }, SIGNS[index]));
    const labels = places.flatMap((at, point) =>
      points[point].label
        ? [shape('text', { ...at, class: 'tick', dx: 8, dy: index % 2 ? 16 : -8 }, points[point].label)]
        : [],
    );
    return shape('g', { class: `series-${index}${isDashed ? ' dashed' : ''}` }, ...lines, ...signs, ...labels);
  });
  const legend = drawn.map(({ name }, index) =>
    element('span', {}, element('i', { class: `series-${index}`, 'aria-hidden': 'true' }, SIGNS[index]), ` ${name}`),
  );
  return element(
    'figure',
    { class: 'graph' },
    element('figcaption', {}, axes.y),
    shape('svg', { role: 'img', 'aria-label': `${axes.y} against ${axes.x.toLowerCase()}` }, ...grid, ...marks),
    element('p', { class: 'axis' }, axes.x),
    element('p', { class: 'legend' }, ...legend),
  );
}

/**
 * A model's text, after what it was given.
 * @param {string} given
 * @param {(Node | string)[]} written
 */
export function passage(given, ...written) {
  const attributes = {
    class: 'answer',
    part: 'answer',
    dir: 'auto',
    tabindex: '0',
    role: 'group',
    'aria-label': 'What the lane writes',
  };
  return element('div', attributes, element('span', { class: 'given' }, given), ...written);
}
