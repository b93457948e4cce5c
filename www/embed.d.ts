import type { Precision } from './generated/precision.js';

export type { Precision };
/** `gpu` is our own kernels on WebGPU, and `burn` the model in plain burn operations there. */
export type Backend = 'cpu' | 'gpu' | 'burn';
/** `invalid` is an answer that ended by itself, but breaks its schema or has a faulty call. */
export type StopReason = 'end' | 'length' | 'context' | 'sequence' | 'invalid';

export interface LoadOptions {
  /** A catalog id, a hub's `owner/name` or a URL, and in Node.js also a path. By default `distilgpt2`. */
  model?: string;
  /** By default `int8`. */
  precision?: Precision;
  /** By default `auto`, which takes the one that it measures faster. The CPU takes over if the GPU cannot load the model. */
  backend?: 'auto' | Backend;
  /** At most this many, from 1 to 64. In a browser, more than one needs a cross-origin isolated page. By default, the count that it measures fastest. */
  threads?: number;
  hub?: string;
  /** For a gated or private model. It goes to the hub alone. */
  token?: string;
  /** How it decodes, such as `draft=int8`, `best-of=4;judge=f32`, `experts=4` or `passes=8`. By default plainly. */
  strategy?: string;
  /** Whether it screens its vocabulary. By default a quantized lane does, if its own check shows that safe and worth it. */
  screen?: boolean;
  /** The precision of its cached keys and values. A quantized lane with a long context takes `int16` on the CPU and `f16` on the GPU, and any other `f32`. */
  kv?: 'f32' | 'f16' | 'bf16' | 'int16' | 'int8';
  /** Whether a browser stores the keys and values of a long system prompt and its tools, so that a later visit need not read them again. By default true. */
  storePrompts?: boolean;
  /** For a strategy's remote partner. */
  key?: string;
  onProgress?: (progress: Progress) => void;
  /** Ends the loading and its download. It has no effect on a loaded lane. */
  signal?: AbortSignal;
}

export interface Progress {
  file: string;
  origin: 'network' | 'cache';
  bytes: number;
  total: number | null;
}

export interface GenerateOptions {
  prompt: string;
  /** In place of the template's own system prompt. It makes the call a chat. */
  system?: string;
  /** By default 64, or 512 with tools. */
  maxTokens?: number;
  /** By default 0, which is greedy. */
  temperature?: number;
  /** Sample among this many likeliest tokens, where 0 is no limit. By default 40. */
  topK?: number;
  /** Sample among the likeliest tokens that hold this probability, where 1 is no limit. By default 0.95. */
  topP?: number;
  /** Above 1, it lowers the tokens that are already in the text. By default 1. */
  repetitionPenalty?: number;
  /** By default 1. */
  seed?: number;
  /** The answer ends before the first of these, with `stop: 'sequence'`. */
  stop?: string | readonly string[];
  /** The answer is the likeliest of these, whole. After a text prompt, each mostly begins with a space. */
  choices?: readonly string[];
  /** A JSON Schema. An answer with `stop: 'end'` fits it. */
  schema?: object | string;
  /** What the model may call. They make the call a chat. */
  tools?: readonly Tool[];
  /** By default `auto`, which leaves it to the model. */
  toolChoice?: 'auto' | 'none' | 'required' | { name: string } | { type: 'function'; function: { name: string } };
  /** `false` allows only one call in a turn. */
  parallelToolCalls?: boolean;
  /** Asks for each token's log-probability. A number up to 20 also asks for those of so many likeliest tokens. */
  logprobs?: boolean | number;
  /** Whether the prompt is a message for the model's chat template. */
  chat?: boolean;
  /** `false` has a chat's model answer without thinking first, where its template has a switch for that. */
  thinking?: boolean;
  onToken?: (token: Token) => void;
  /** Rejects the call at once with the signal's reason, also while it waits for its turn. The lane stays usable. */
  signal?: AbortSignal;
}

export interface ChatOptions extends Omit<GenerateOptions, 'prompt'> {
  /** A whole conversation, in place of a prompt. */
  messages: Message[];
}

export interface Message {
  role: 'system' | 'user' | 'assistant' | 'tool';
  content: string;
  /** An assistant's, as its result had them. */
  toolCalls?: ToolCall[];
  reasoning?: string;
  /** Of the call that a tool's message answers. Without it, results follow the order of the calls. */
  toolCallId?: string;
}

export interface Tool {
  type: 'function';
  /** The parameters are a JSON Schema of an object. */
  function: { name: string; description?: string; parameters?: object };
}

export interface ToolCall {
  id: string;
  name: string;
  /** They fit the tool's parameters. */
  arguments: Record<string, any>;
}

export interface Token {
  id: number;
  /** The whole characters that this token adds to the answer, which can be none. */
  text: string;
  /** Those that it adds to a chat model's reasoning. */
  reasoning?: string;
}

export interface Generation {
  /** The new tokens, with the end token if one came. */
  ids: number[];
  /** Without the reasoning and the calls. */
  text: string;
  /** What a chat model thought before it answered, if anything. */
  reasoning?: string;
  /** Only if the model called tools. */
  toolCalls?: ToolCall[];
  stop: StopReason;
  /** With `stop: 'invalid'`, a sentence that names the field and the rule. */
  fault?: string;
  ttftMs: number;
  /** It leaves out the first token, so one token has none, and nor has an answer that comes in one piece. */
  decodeTokensPerS: number | null;
  /** Only with a strategy. */
  work?: Work | null;
  /** With choices, in their order, or with a task model's labels. */
  choices?: ScoredChoice[];
  /** An encoder's probability that its whole answer is right. */
  confidence?: number;
  /** The same for each field of its JSON. */
  fields?: Record<string, number>;
  /** Only if they were asked for: one for each of `ids`. */
  logprobs?: Logprob[];
}

export interface ScoredChoice {
  text: string;
  /** Of all its tokens, as a share of all the choices'. */
  probability: number;
}

export interface Alternative {
  id: number;
  text: string;
  /** The token's own, which can be part of a character. */
  bytes: number[];
  /** The model's own, before any sampling setting or schema. */
  logprob: number;
}

export interface Logprob extends Alternative {
  /** The likeliest tokens in its place, in order. */
  top: Alternative[];
}

export interface Work {
  /** All that any model wrote, seen or not. */
  totalTokens: number;
  /** The longest chain of tokens that had to wait for one another. */
  sequentialTokens: number;
  drafted: number;
  accepted: number;
  /** The answer's tokens that the strong lane wrote. */
  handedOver: number;
  /** The mean probability of a routing lane's top token. */
  confidence: number | null;
  /** Those of best-of, the last round's drafts, or a routing lane's own answer. */
  samples: string[];
  /** The workspace or the plan. */
  notes: string | null;
}

export interface Lane {
  /** What it really runs on. */
  readonly backend: Backend;
  /** Calls that overlap take turns. */
  generate(options: GenerateOptions | ChatOptions): Promise<Generation>;
  /** Answers OpenAI's `/chat/completions`, `/responses`, `/completions` and `/models` under any base URL, on this device. */
  fetch: typeof fetch;
  /** Frees its worker and its memory, and rejects the calls that have not ended. */
  dispose(): void;
}

export function load(options?: LoadOptions): Promise<Lane>;

export interface CompareOptions extends Omit<
  LoadOptions,
  'precision' | 'strategy' | 'screen' | 'key' | 'storePrompts' | 'backend'
> {
  text: string;
  /** The precision to hold against f32. By default `int8`. */
  fast?: Precision;
  /** Another model to run in f32, such as a teacher or a GGUF file's original. */
  reference?: string;
  /** Tokens per window. By default 256. */
  window?: number;
  /** The positions at the start of each window that are read and not scored. By default 0. */
  unscored?: number;
  /** The fast side sends each token through only this many experts. By default as many as it was trained with. */
  experts?: number;
  /** By default `cpu`. */
  backend?: Backend;
}

export interface Comparison {
  tokens: number;
  meanKl: number | null;
  medianKl: number | null;
  p99Kl: number | null;
  top1Agreement: number | null;
  perplexityFull: number;
  perplexityFast: number;
  quantizedReference: QuantizedReference | null;
  /** Whether both sides hold one quantized file's values. There is then no KL and no agreement. */
  sameWeights: boolean;
}

/** The figures of `photofinish compare`. */
export function compare(options: CompareOptions): Promise<Comparison>;

export interface StoredModel {
  /** A name that `load` and `removeModel` take: a catalog id, a site's own name for it, or a URL. */
  model: string;
  title: string;
  bytes: number;
  /** False while its download is unfinished. */
  complete: boolean;
}

/** The models that this origin has stored on this device. In Node.js it is empty: `photofinish cache` lists those. */
export function storedModels(): Promise<StoredModel[]>;

/** Frees its space, and stops its download in every tab. It resolves to whether any of it was stored. Loaded lanes go on. */
export function removeModel(model: string, options?: Pick<LoadOptions, 'hub'>): Promise<boolean>;

/** A lane against the reference. With another tokenizer, its figures are null. */
export interface LensReport {
  /** The positions scored: one for each token of the reference's answer. */
  tokens: number;
  /** KL(reference ‖ lane) in nats, over the whole vocabulary, at temperature 1. */
  meanKl: number | null;
  /** The share of positions with the same likeliest token, from 0 to 1. */
  top1Agreement: number | null;
  /** The index in `ids` of the first different token. */
  firstDivergence: number | null;
  /** Whether both sides run the same quantized file's values. There is then no KL and no agreement. */
  sameWeights: boolean;
}

export interface QuantizedReference {
  /** Such as `int4` or `Q4_K`. */
  format: string;
  /** What the file says that it was made from. A folder's or file's name starts with `./`. */
  sourceModel: string | null;
}

export interface ScreenReport {
  /** Of memory, beside the weights. */
  bytes: number;
  unscreenedTokensPerS: number | null;
  /** The lens's steps, and those at which screening changed the pick. */
  steps: number;
  changedSteps: number;
}

/** Its times are the medians of its runs alone. */
export interface LaneReport extends Generation {
  model: string;
  /** A remote lane has none, and no `ids`. */
  precision: Precision | null;
  strategy: string | null;
  backend: Backend | 'remote';
  /** With its partner's. */
  weightBytes: number | null;
  /** Only of a mixture of experts: the bytes that a token reads, with as many experts as it was trained with. */
  activeBytes?: number;
  /** Only of a lane that screens its vocabulary. */
  screen?: ScreenReport;
  /** The speed of an encoder with a task, when many messages wait. */
  messagesPerS?: number;
  /** Null unless it is on the CPU. */
  threads: number | null;
  tokens: number;
  /** Null for the reference. */
  lens: LensReport | null;
  /** Also of a remote lane that streamed some. */
  reasoning?: string;
}

/** The `detail` of the `result` event. */
export interface RaceReport {
  version: number;
  prompt: string;
  /** In their order on the page. */
  lanes: LaneReport[];
  /** Of the first lane that is not the reference. */
  lens: LensReport;
  /** False if the tab was hidden meanwhile. */
  fairlyTimed: boolean;
  /** If the reference is itself quantized, no figure is the cost of quantizing. */
  quantizedReference: QuantizedReference | null;
}

type TextAttribute =
  | 'model'
  | 'prompt'
  | 'preset'
  | 'lanes'
  | 'hub'
  | 'system'
  | 'thinking'
  | 'turns'
  | 'stop'
  | 'choices'
  | 'schema'
  | 'replay'
  | 'report'
  | 'lab'
  | 'set'
  | 'grade'
  | 'prompt-column'
  | 'expected-column'
  | 'inputs';
type NumberAttribute =
  'reference' | 'answer-tokens' | 'max-tokens' | 'temperature' | 'top-k' | 'top-p' | 'repetition-penalty' | 'seed';
type WidgetAttributes = { [Name in TextAttribute]?: string } & { [Name in NumberAttribute]?: number | string } & {
  [Name in 'chat' | 'autorun' | 'sampled']?: boolean | string;
} & {
  backend?: 'auto' | Backend;
  /** From React 19 on. */
  onresult?: (event: CustomEvent<RaceReport>) => void;
};

// @ts-ignore A project without React has nothing to add to.
declare module 'react' {
  namespace JSX {
    interface IntrinsicElements {
      // @ts-ignore
      'photo-finish': DetailedHTMLProps<HTMLAttributes<HTMLElement>, HTMLElement> & WidgetAttributes;
    }
  }
}

declare global {
  interface GlobalEventHandlersEventMap {
    result: CustomEvent<RaceReport>;
  }
}

// What is not exported by name stays private.
export {};
