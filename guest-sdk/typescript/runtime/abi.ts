// Reads and writes the component ABI's strings, lists and options in memory.

import { parse } from "../src/json";
import { engine } from "./engine";

/** The size of a string or a list: an address and a length. */
export const SLICE = 8;
/** The size of an optional string or list, whose flag comes first. */
export const OPTIONAL_SLICE = 12;

export function parseJson(address: number, length: number): unknown {
  return engine.parseShortJson(address, length) ?? parse(engine.loadText(address, length));
}

/** Memory for the parameters of one call to the host, or for an export's result. */
export class Writer {
  private readonly blocks: number[] = [];
  private readonly texts: number[] = [];

  /** The bytes are zero, which is an absent option, an empty list and false. */
  allocate(size: number): number {
    const address = engine.allocate(Math.max(size, 1));
    this.blocks.push(address);
    return address;
  }

  storeText(at: number, text: string): void {
    if (typeof text !== "string") throw new TypeError(`expected a string, not ${typeof text}`);
    // The host refuses half a surrogate pair.
    this.texts.push(engine.storeText(at, text.toWellFormed()));
  }

  storeOptionalText(at: number, text: string | undefined): void {
    if (text === undefined) return;
    engine.store(at, 1);
    this.storeText(at + 4, text);
  }

  storeList<T>(
    at: number,
    items: readonly T[],
    itemSize: number,
    storeItem: (at: number, item: T) => void,
  ): void {
    if (items.length === 0) return;
    const start = this.allocate(items.length * itemSize);
    for (const [index, item] of items.entries()) storeItem(start + index * itemSize, item);
    engine.store(at, start);
    engine.store(at + 4, items.length);
  }

  /** A string as flat parameters. */
  text(text: string): number[] {
    const at = this.allocate(SLICE);
    this.storeText(at, text);
    return [engine.load(at), engine.load(at + 4)];
  }

  /** An optional string as flat parameters. */
  optionalText(text: string | undefined): number[] {
    return text === undefined ? [0, 0, 0] : [1, ...this.text(text)];
  }

  /** A list as flat parameters. */
  list<T>(
    items: readonly T[],
    itemSize: number,
    storeItem: (at: number, item: T) => void,
  ): number[] {
    const at = this.allocate(SLICE);
    this.storeList(at, items, itemSize, storeItem);
    return [engine.load(at), engine.load(at + 4)];
  }

  free(): void {
    for (const address of this.blocks) engine.free(address);
    for (const address of this.texts) engine.freeText(address);
  }
}

/** Reads a string or a list that the host has written, and frees it. */
function take<T>(at: number, read: (address: number, length: number) => T): T {
  const address = engine.load(at);
  const value = read(address, engine.load(at + 4));
  engine.free(address);
  return value;
}

export function takeText(at: number): string {
  return take(at, engine.loadText);
}

export function takeJson(at: number): unknown {
  return take(at, parseJson);
}

export function takeList<T>(at: number, itemSize: number, takeItem: (at: number) => T): T[] {
  return take(at, (start, length) =>
    Array.from({ length }, (_, index) => takeItem(start + index * itemSize)),
  );
}

export function takeOptional<T>(at: number, takeValue: (at: number) => T): T | undefined {
  // The flag is one byte, and the three after it are padding.
  return engine.load(at) & 0xff ? takeValue(at + 4) : undefined;
}
