// Writes the primitives of WebAssembly's binary format.

import { Op, Section, Type } from "./format";

export type Bytes = Uint8Array | number[];

export function join(...parts: Bytes[]): Uint8Array {
  return Buffer.concat(parts.map((part) => (Array.isArray(part) ? Uint8Array.from(part) : part)));
}

export function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...unsigned(value >>> 7)];
}

function signed(value: bigint): number[] {
  const low = Number(value & 0x7fn);
  return value >= -64n && value < 64n ? [low] : [low | 0x80, ...signed(value >> 7n)];
}

export function constant(type: number, value: number | bigint): Bytes {
  return [type === Type.i64 ? Op.i64Const : Op.i32Const, ...signed(BigInt(value)), Op.end];
}

export function sized(bytes: Bytes): Uint8Array {
  return join(unsigned(bytes.length), bytes);
}

export function name(text: string): Uint8Array {
  return sized(Buffer.from(text));
}

export function vector(items: Bytes[]): Uint8Array {
  return join(unsigned(items.length), ...items);
}

export function section(id: number, items: Bytes[]): Uint8Array {
  return join([id], sized(vector(items)));
}

export function customSection(title: string, contents: Bytes): Uint8Array {
  return join([Section.custom], sized(join(name(title), contents)));
}
