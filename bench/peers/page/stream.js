// Times an answer as an app sees it, by when its tokens arrive.

/**
 * @param {(onToken: () => void) => Promise<{ text: string, promptTokens?: number, tokens?: number }>} write
 * @returns {Promise<import('./contender.d.ts').Written>}
 */
export async function streamed(write) {
  /** @type {number[]} */
  const arrivals = [];
  const began = performance.now();
  const { text, promptTokens = NaN, tokens = arrivals.length } = await write(() => arrivals.push(performance.now()));
  const first = arrivals[0] ?? performance.now();
  const last = arrivals.at(-1) ?? first;
  return { text, promptTokens, tokens, ttftMs: first - began, decodeMs: last - first };
}
