// What each runtime's adapter offers to the benchmark.

export interface Case {
  model: string;
  /** One of ours, or Q4_K_M. */
  precision: string;
  backend: 'cpu' | 'gpu';
  threads: number;
  /** The most tokens in a sequence. */
  context: number;
  /** The model's files, as our worker takes them. */
  source: unknown;
  /** Whether our kernels' variants are timed, whatever is remembered. */
  retunes?: boolean;
  /** A peer's own options. */
  settings?: object;
}

/** What a runtime wrote, greedily, and past any end token where it can. */
export interface Written {
  /** NaN where the runtime does not tell. */
  promptTokens: number;
  tokens: number;
  text: string;
  /** The prompt's and then its own, where the runtime tells. */
  ids?: number[];
  /** From the first token to the last. */
  decodeMs: number;
  /** Where the runtime tells. */
  ttftMs?: number;
}

export interface Tuned {
  times: { task: string; variant: string; microseconds: number; isChosen: boolean }[];
  seconds: number;
  isAdopted: boolean;
}

export interface Contender {
  tuned?: Tuned;
  write(prompt: string, tokens: number): Promise<Written>;
  /** The share of the text's first tokens that are this runtime's own top pick. */
  agreement?(prompt: string, text: string): Promise<number>;
  /** For each of `ids` from `from` on, its probability as a share of that of this runtime's own top pick. */
  odds?(ids: number[], from: number): Promise<number[]>;
  /** The tokens per second at which the weights can merely be read, and their bytes. */
  limit?(): Promise<{ tokensPerS: number; bytes: number; promptTokensPerS: number } | null>;
}
