// Draws each case's decode speed beside the fastest peer's, as an SVG file for the docs.

import { median } from './results.js';
import { speed } from './tables.js';

const LEFT = 250;
const WIDTH = 380;
const TOP = 44;
const ROW = 48;

/** @param {import('./tables.js').Result[]} results */
export function chart(results) {
  const most = Math.max(
    ...results.flatMap(({ decode }) => [decode?.ours, decode?.peer].map((rates) => median(rates ?? []))),
  );
  /** @type {(rates: number[] | undefined, y: number, colour: string, name: string) => string} */
  const bar = (rates, y, colour, name) => {
    const width = Math.round((median(rates ?? []) / most) * WIDTH);
    return `<rect x="${LEFT}" y="${y}" width="${width}" height="17" fill="${colour}"/><text x="${LEFT + width + 6}" y="${y + 13}">${speed(rates)} ${name}</text>`;
  };
  const rows = results.map(({ name, decode, peers }, index) => {
    const y = TOP + index * ROW;
    const peer = bar(decode?.peer, y + 19, '#a3a9b3', `${peers?.[0].replace(/ with .*/, '')}`);
    return `<text x="${LEFT - 10}" y="${y + 22}" text-anchor="end">${name}</text>${bar(decode?.ours, y, '#d9480f', 'Photofinish')}${peer}`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 ${TOP + results.length * ROW}" font-family="system-ui, sans-serif" font-size="13" fill="#1b1f24">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="600">Tokens written per second in Chromium, beside the fastest peer</text>
${rows.join('\n')}
</svg>
`;
}
