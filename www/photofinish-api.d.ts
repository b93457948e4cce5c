// What `src/bin/photofinish-api.rs` exports.

import type { Backend, StoredModel } from './embed.js';

export type Strategy = string | Record<string, any>;

export interface CompletionRequest {
  prompt: { text?: string; chat?: { messages: { role: string; content: string }[]; begun: string } };
  maxTokens: number;
  sampling: { temperature: number; seed: number };
  strategy: Strategy;
  logprobs?: number;
}

export interface LaneSetup {
  source: { id: string };
  precision: string;
  backend: Backend;
  threads: number;
  fits: boolean;
  /** If measuring decides the backend, and has not yet. */
  trial: unknown;
  strategy: Strategy;
  partner: { local?: { model: { id: string } } } | null;
}

export default function init(options?: { module_or_path: unknown }): Promise<unknown>;
export function planLane(parameters: URLSearchParams): Promise<LaneSetup>;
export function trialWinner(
  trial: unknown,
  paces?: { precision: string; gpu?: number; cpu?: number },
): LaneSetup['backend'] | null;
export function planRequest(parameters: URLSearchParams): CompletionRequest;
export function removeUnfinished(source: unknown, mayResume: boolean): Promise<void>;
export function storedModels(): Promise<StoredModel[]>;
export function removeModel(parameters: URLSearchParams): Promise<boolean>;
