// What `src/bin/photofinish-api/` exports.

import type { Backend, Generation, StoredModel } from './embed.js';

export interface CompletionRequest {
  prompt: { text?: string; chat?: { messages: { role: string; content: string }[]; begun: string; tools?: object } };
  maxTokens: number;
  sampling: { temperature: number; seed: number };
  logprobs?: number;
}

export interface Completion extends Pick<Generation, 'ids' | 'text' | 'stop' | 'fault' | 'work' | 'logprobs'> {
  promptIds: number[];
  reasoning: string;
  /** The arguments are JSON. */
  toolCalls: { name: string; arguments: string }[];
  timing: Pick<Generation, 'ttftMs' | 'decodeTokensPerS'>;
  choices: NonNullable<Generation['choices']>;
  confidence: number | null;
  fields: NonNullable<Generation['choices']>;
}

export interface StreamedToken {
  id: number;
  text: string;
  spoken?: { text: string; reasoning: string };
}

/** It has one of these fields, or another that the API does not pass on. */
export interface News {
  notice?: string;
  progress?: { reading: any };
  tokens?: StreamedToken[];
}

export interface Lane {
  readonly backend: Backend;
  readonly model: string;
  /** What a task model that writes needs for an answer. */
  readonly taskTokens: number | undefined;
  check(request: CompletionRequest, onNews: (news: News) => void): Promise<void>;
  generate(request: CompletionRequest, onNews: (news: News) => void): Promise<Completion>;
  stop(): void;
  terminate(): void;
}

export class Loader {
  constructor(parameters: URLSearchParams, onNews: (news: News) => void);
  load(): Promise<Lane>;
  compare(
    reference: URLSearchParams,
    plan: { text: string; window: number; unscored: number; experts?: number },
  ): Promise<string>;
  abort(): void;
  free(): void;
}

export default function init(options?: { module_or_path: unknown }): Promise<unknown>;
export function planRequest(parameters: URLSearchParams): CompletionRequest;
export function storedModels(): Promise<StoredModel[]>;
export function removeModel(parameters: URLSearchParams): Promise<boolean>;
