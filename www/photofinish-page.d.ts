// What `src/mount.rs` exports.

import type { RaceReport } from './embed.js';

export type Pairs = [string, string][];

export interface RaceRecord {
  parameters: Pairs;
  /** What stands before each answer. */
  given: string;
  /** The plain answer before each paragraph of the verdict that has one. A race of an earlier release has none. */
  headlines?: (string | null)[];
  verdict: string[];
  /** Why the track’s clocks give another ratio than the verdict. */
  clocks?: string | null;
  /** What a reader of the figures should know. A race of an earlier release has none. */
  notes?: string;
  /** Where the finish line is, in tokens. */
  distance: number;
  lanes: { name: string; runsOn: string; parting: number | null; tokens: { text: string; atMs: number }[] }[];
  report: RaceReport;
}

export interface Mounted {
  start(): void;
  fill(parameters: URLSearchParams, starts: boolean): void;
  unmount(): void;
}

export default function init(): Promise<unknown>;
export function mountPage(parent: HTMLElement, stage: HTMLElement): Mounted;
export function mountWidget(parent: HTMLElement, parameters: URLSearchParams, isFrame: boolean): Mounted;
