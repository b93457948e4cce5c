// The modules that are built from `crates/worker/src/bin`.

declare module '*-worker.js' {
  export default function init(): Promise<unknown>;
}

declare module '*/chat-template.js' {
  export default function init(): Promise<unknown>;
  export function render(template: unknown, chat: unknown): string;
}

declare module '*/json-schema.js' {
  export default function init(): Promise<unknown>;
  export const Compiler: { open(tokenizer: string, rows: number): unknown };
  export function faultIn(schema: string, answer: string): string | undefined;
}

declare module '*/text-decoder.js' {
  export default function init(): Promise<unknown>;
  export function decode(name: string, bytes: Uint8Array): string;
}
