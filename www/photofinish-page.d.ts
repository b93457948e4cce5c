// What `src/mount.rs` and `src/api.rs` export.

import type { RaceReport } from './embed.js';

export type Pairs = [string, string][];

export interface RaceRecord {
  parameters: Pairs;
  /** What stands before each answer. */
  given: string;
  verdict: string[];
  /** What a reader of the figures should know. A race of an earlier release has none. */
  notes?: string;
  /** Where the finish line is, in tokens. */
  distance: number;
  lanes: { name: string; runsOn: string; parting: number | null; tokens: { text: string; atMs: number }[] }[];
  report: RaceReport;
}

export type Strategy = string | Record<string, any>;

export interface CompletionRequest {
  prompt: { text?: string; chat?: { messages: { role: string; content: string }[]; begun: string } };
  maxTokens: number;
  sampling: { temperature: number; seed: number };
  strategy: Strategy;
}

export interface LaneSetup {
  source: unknown;
  precision: string;
  backend: 'cpu' | 'gpu';
  threads: number;
  /** If measuring decides the backend, and has not yet. */
  trial: unknown;
  strategy: Strategy;
  partner: { local?: { model: unknown } } | null;
}

export interface Mounted {
  start(): void;
  fill(parameters: URLSearchParams, starts: boolean): void;
  /** It throws if a link would not work for another visitor. */
  parameters(): Pairs;
  hasUnfinishedRace(): boolean;
  record(): RaceRecord | null;
  unmount(): void;
}

export default function init(): Promise<unknown>;
export function mountPage(parent: HTMLElement, stage: HTMLElement, sharing: HTMLElement): Mounted;
export function mountWidget(parent: HTMLElement, parameters: URLSearchParams, isFrame: boolean): Mounted;
export function planLane(parameters: URLSearchParams): Promise<LaneSetup>;
export function trialWinner(
  trial: unknown,
  paces?: { precision: string; gpu?: number; cpu?: number },
): LaneSetup['backend'] | null;
export function planRequest(parameters: URLSearchParams): CompletionRequest;
export function removeUnfinished(source: unknown, mayResume: boolean): Promise<void>;
