// What glue.wat and build/snapshot.ts give to JavaScript. Addresses and lengths are 32-bit integers.

import type { HOST_FUNCTIONS } from "./host-functions";

export type HostFunction = keyof typeof HOST_FUNCTIONS;

/** The functions that glue.wat calls. */
export interface Handlers {
  onConfigure(...parameters: number[]): number;
  onEvaluate(...parameters: number[]): number;
  onSample(): void;
  onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
}

interface Engine {
  /** The bytes are zero. */
  allocate(size: number): number;
  free(address: number): void;
  load(address: number): number;
  store(address: number, value: number): void;
  loadText(address: number, length: number): string;
  /** Stores the address and length of the text's UTF-8, and returns that address. */
  storeText(address: number, text: string): number;
  freeText(address: number): void;
  /** Undefined if a number has 16 digits or more. The byte after the text is overwritten. */
  parseShortJson(address: number, length: number): unknown;
  /** Whether QuickJS's binary form of the two is the same. False if either has none. */
  serializeAlike(left: unknown, right: unknown): boolean;
  /** 32 bits from the host's secure source. */
  random(): number;
  /** Runs promise reactions until there are none. */
  runJobs(): void;

  /** The fields of a `SourceMap`. */
  sourceFiles: string[];
  sourceRows: Uint8Array;
  /** False while the policy's top level runs, which is at build time. */
  isBuilt: boolean;

  /** What exports.ts leaves for the build. */
  exported?: Handlers & { description: string };
}

declare const tollgateEngine: Engine & Record<HostFunction, (...parameters: number[]) => void>;

export const engine = tollgateEngine;

/** Takes the parameters as the component ABI flattens them. */
export function callHost(name: HostFunction, ...parameters: number[]): void {
  engine[name](...parameters);
}
