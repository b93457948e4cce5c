// Draws a race as an image, in the page's present colours.

import { provenance, rateOf, setUpOf, unitOf } from '../embed/saved-race.js';

const WIDTH = 1000;
const MARGIN = 44;
const SCALE = 2;

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} most The last line ends in an ellipsis if there would be more.
 */
function wrap(pen, text, most) {
  const lines = [''];
  for (const word of text.replaceAll('\n', ' ↵ ').match(/\s*\S{1,40}/gu) ?? []) {
    const last = lines.length - 1;
    if (pen.measureText(`${lines[last]}${word} …`).width <= WIDTH - 2 * MARGIN) lines[last] += word;
    else if (lines.length < most) lines.push(word.trimStart());
    else return lines.with(last, `${lines[last]} …`);
  }
  return lines;
}

/** @param {string} name Of a variable in theme.css. */
function colour(name) {
  const sample = document.body.appendChild(document.createElement('span'));
  sample.style.color = `var(--${name})`;
  const { color } = getComputedStyle(sample);
  sample.remove();
  return color;
}

/**
 * Returns the height that it took.
 * @param {CanvasRenderingContext2D} pen
 * @param {import('../embed/saved-race.js').SavedRace} race
 */
function draw(pen, race) {
  let y = MARGIN;
  /** @type {(text: string, size: number, ink: string, weight?: number, most?: number) => void} */
  const write = (text, size, ink, weight = 400, most = 3) => {
    pen.font = `${weight} ${size}px Inter, system-ui, sans-serif`;
    pen.fillStyle = colour(ink);
    pen.textBaseline = 'top';
    for (const line of wrap(pen, text, most)) {
      pen.fillText(line, MARGIN, y);
      y += size * 1.4;
    }
    y += 8;
  };
  write(`Photofinish · “${race.report.prompt}”`, 17, 'soft', 400, 2);
  for (const [index, figures] of race.verdict.entries()) {
    const headline = race.headlines?.[index];
    if (headline) write(headline, 27, 'ink', 600, Infinity);
    write(figures, 18, 'ink', 400, Infinity);
  }
  if (race.notes) write(race.notes, 16, 'soft', 400, Infinity);
  const rates = race.report.lanes.map(({ decodeTokensPerS }) => decodeTokensPerS ?? 0);
  for (const [lane, { name, tokens }] of race.lanes.entries()) {
    y += 14;
    write(`${name}: ${rateOf(race, lane)} ${unitOf(race, lane)} · ${setUpOf(race, lane)}`, 19, `lane-${lane}`, 600, 1);
    pen.fillRect(MARGIN, y - 4, ((WIDTH - 2 * MARGIN) * rates[lane]) / (Math.max(...rates) || 1), 16);
    y += 22;
    write(
      tokens
        .map(({ text }) => text)
        .join('')
        .trim(),
      16,
      'ink',
    );
  }
  y += 10;
  write(`${provenance(race)}.`, 14, 'soft');
  return y + MARGIN - 14;
}

/**
 * @param {import('../embed/saved-race.js').SavedRace} race
 * @returns {Promise<Blob>}
 */
export function picture(race) {
  const canvas = document.createElement('canvas');
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  // The first pass only measures: sizing a canvas clears it.
  canvas.width = WIDTH * SCALE;
  canvas.height = draw(pen, race) * SCALE;
  pen.fillStyle = colour('panel');
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(SCALE, SCALE);
  draw(pen, race);
  return new Promise((resolve, reject) => {
    canvas.toBlob((blob) =>
      blob ? resolve(blob) : reject(new Error('This browser would not make an image. Use “Save race” instead.')),
    );
  });
}
