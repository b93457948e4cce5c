// Photofinish: one lane's worker from dist/, asked what the page asks it.

const GREEDY = { temperature: 0, topK: 0, topP: 1, repetitionPenalty: 1, seed: 1 };
const CHECKED_TOKENS = 32;

/**
 * @param {import('./contender.d.ts').Case} options
 * @returns {Promise<import('./contender.d.ts').Contender>}
 */
export async function load({ source, precision, backend, threads, retunes = false }) {
  const worker = new Worker('/dist/worker.js', { type: 'module', name: backend });
  /** @returns {Promise<any>} */
  const reply = () =>
    new Promise((resolve, reject) => {
      worker.onerror = (event) => reject(new Error(event.message));
      worker.onmessage = ({ data }) => {
        const [kind, body] = typeof data === 'string' ? [data] : Object.entries(data)[0];
        if (kind === 'failed') reject(new Error(body.message));
        else if (kind !== 'news') resolve(body);
      };
    });
  /** @param {unknown} request */
  const ask = (request) => {
    worker.postMessage(request);
    return reply();
  };

  await reply();
  await ask({ open: { source, precision: precision.replace('Q4_K_M', 'int4') } });
  await ask('load');
  const tuned = await ask({ tune: { forced: retunes } });
  const taken = await ask({ threads });
  if (taken !== threads) throw new Error(`it took ${taken} threads`);
  /** @type {(ids: number[], from: number, to?: number) => Promise<number[]>} */
  async function odds(ids, from, to = ids.length) {
    /** @type {{ positions: { logprob: number, top: { id: number, probability: number }[] }[] }} */
    const { positions } = await ask({ read: { ids, from, to, reference: new Uint8Array(), wantsLogits: false } });
    return positions.map(({ logprob, top: [best] }, index) =>
      best.id === ids[from + index] ? 1 : Math.exp(logprob) / best.probability,
    );
  }
  return {
    tuned,
    odds,
    async write(text, tokens) {
      const answer = await ask({ time: { prompt: { text }, maxTokens: tokens, sampling: GREEDY } });
      const decodeMs = tokens > 1 ? ((answer.ids.length - 1) * 1000) / answer.timing.decodeTokensPerS : 0;
      const { promptIds, ids, timing } = answer;
      return {
        promptTokens: promptIds.length,
        tokens: ids.length,
        text: answer.text,
        ids: [...promptIds, ...ids],
        decodeMs,
        ttftMs: timing.ttftMs,
      };
    },
    async agreement(prompt, text) {
      const [{ ids, texts }] = await ask({ cut: { prompt: { text: prompt }, text } });
      const from = ids.length - texts.length;
      const shares = await odds(ids, from, Math.min(ids.length, from + CHECKED_TOKENS));
      return shares.filter((share) => share === 1).length / shares.length;
    },
    limit: () => ask('probe'),
  };
}
