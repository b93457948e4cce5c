// What `src/mount.rs`, `src/api.rs` and `src/grading.rs` export.

import type { RaceReport } from './embed.js';

export type Pairs = [string, string][];

export interface RaceRecord {
  parameters: Pairs;
  /** What stands before each answer. */
  given: string;
  verdict: string[];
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

export interface LabLane {
  model: string;
  precision: string;
  request: CompletionRequest;
}

/** A lab, as `src/runner/lab.rs` drives it. It begins again if the CPU takes over from the GPU. */
export interface Script {
  begin(lanes: LabLane[]): void;
  next(reply: unknown): { lane: number; request: unknown; done?: number; all?: number } | undefined;
  hear(news: unknown): void;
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
  experiment(parameters: URLSearchParams, script: Script): void;
  stop(): void;
  start(): void;
  fill(parameters: URLSearchParams, starts: boolean): void;
  parameters(): Pairs;
  hasOwnFiles(): boolean;
  record(): RaceRecord | null;
  unmount(): void;
}

export default function init(): Promise<unknown>;
export function mountPage(
  parent: HTMLElement,
  parameters: URLSearchParams,
  stage: HTMLElement,
  sharing: HTMLElement,
): Mounted;
export function mountWidget(parent: HTMLElement, parameters: URLSearchParams, isFrame: boolean): Mounted;
export function mountLab(
  parent: HTMLElement,
  parameters: URLSearchParams,
  isFrame: boolean,
  onState: (state: string) => void,
): Mounted;
export function planLane(parameters: URLSearchParams): Promise<LaneSetup>;
export function trialWinner(
  trial: unknown,
  paces?: { precision: string; gpu?: number; cpu?: number },
): LaneSetup['backend'] | null;
export function planRequest(parameters: URLSearchParams): CompletionRequest;
export function removeUnfinished(source: unknown, mayResume: boolean): Promise<void>;
export function readTestSet(text: string): [prompt: string, expected: string][];
export function isRight(answer: string, expected: string): boolean;
export function interval(hits: number, count: number): Float64Array;
