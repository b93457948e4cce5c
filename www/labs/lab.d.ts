// What a lab is made of. It measures into a plain state, and draws that.

import type { Generation, RaceReport, Work } from '../embed.js';
import type { LabLane, CompletionRequest } from '../photofinish-page.js';

export type { LabLane, CompletionRequest };

/** A request to a lane's worker, in the messages of `crates/protocol`. */
export interface Step {
  lane: number;
  request: unknown;
  /** Gets streamed tokens as a list, and a strategy's notes. */
  hear?: (news: any) => void;
}

export type Steps<Result = void> = Generator<Step, Result, any>;

export interface Answer extends Pick<Generation, 'ids' | 'text'> {
  work: Work | null;
  firstMs: number;
  lastMs: number;
}

export interface Setup {
  lanes: LabLane[];
  parameters: URLSearchParams;
  grading: Pick<typeof import('../photofinish-page.js'), 'readTestSet' | 'isRight' | 'interval'>;
  advance(done: number, all: number): void;
}

/** A number that an estimate starts from. */
export interface Input {
  name: string;
  label: string;
  value: number;
  least: number;
  most: number;
  /** Where the value comes from. */
  origin: string;
}

export interface Lab<State> {
  question: string;
  action: string;
  method: string;
  /** Lanes to choose from, by label. The first is the default. */
  choices(model: string, last?: RaceReport): [string, string][];
  /** Its own defaults for the page's parameters. */
  settings(isChat: boolean): Record<string, string>;
  usesTestSet?: boolean;
  start(last?: RaceReport): State;
  run(state: State, setup: Setup): Steps;
  /** Only an estimate has them. */
  inputs?(state: State): Input[];
  /** Values for several inputs at once, by label. */
  examples?: [string, Record<string, number>][];
  draw(state: State, values: Record<string, number>): { verdict: string; picture: (Node | string)[] };
}
