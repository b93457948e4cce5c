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
  const [first = performance.now(), last = first] = [arrivals[0], arrivals.at(-1)];
  return { text, promptTokens, tokens, ttftMs: first - began, decodeMs: last - first };
}
