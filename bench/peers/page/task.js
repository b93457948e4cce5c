// A task model of ours, through the public API.

const API = '/dist/api.js';

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ model, threads }) {
  const lane = await (await import(API)).load({ model: `${location.origin}/stock/${model}`, threads });
  return {
    async write(prompt) {
      const { text } = await lane.generate({ prompt });
      return { promptTokens: NaN, tokens: 1, text, decodeMs: 0 };
    },
  };
}
