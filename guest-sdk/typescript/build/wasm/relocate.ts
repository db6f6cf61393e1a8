// Rewrites the indices of functions and globals in a function's body.

import { type Bytes, join, unsigned } from "./encode";
import { Op, Prefixed } from "./format";
import { Reader } from "./reader";

export interface Indices {
  ofFunction(index: number): number;
  ofGlobal(index: number): number;
}

/** Indices of types stay as they are. */
export function relocate(body: Uint8Array, indices: Indices): Uint8Array {
  const reader = new Reader(body);
  const _locals = reader.vector(() => [reader.number(), reader.byte()]);
  const parts: Bytes[] = [];
  let copied = 0;
  while (!reader.isAtEnd) {
    const op = reader.byte();
    if (op === Op.call || op === Op.globalGet || op === Op.globalSet) {
      parts.push(body.subarray(copied, reader.position));
      const index = reader.number();
      parts.push(unsigned(op === Op.call ? indices.ofFunction(index) : indices.ofGlobal(index)));
      copied = reader.position;
    } else {
      skipImmediates(op, reader);
    }
  }
  return join(...parts, body.subarray(copied));
}

function skipImmediates(op: number, reader: Reader): void {
  if (op === Op.f32Const) reader.position += 4;
  else if (op === Op.f64Const) reader.position += 8;
  else for (let count = countNumbers(op, reader); count > 0; count--) reader.number();
}

/** How many LEB128 numbers are left of the instruction. */
function countNumbers(op: number, reader: Reader): number {
  if (op >= Op.localGet && op <= Op.localTee) return 1;
  if (op >= Op.firstLoad && op <= Op.lastStore) return 2;
  if (op >= Op.memorySize && op <= Op.i64Const) return 1;
  if (op >= Op.firstNumeric && op <= Op.lastNumeric) return 0;
  switch (op) {
    case Op.unreachable:
    case Op.else:
    case Op.end:
    case Op.return:
    case Op.drop:
    case Op.select:
      return 0;
    case Op.block:
    case Op.loop:
    case Op.if:
    case Op.br:
    case Op.brIf:
      return 1;
    case Op.callIndirect:
      return 2;
    case Op.brTable:
      return reader.number() + 1;
    case Op.prefixed: {
      const which = reader.number();
      if (which <= Prefixed.lastSaturating) return 0;
      if (which === Prefixed.memoryFill) return 1;
      if (which === Prefixed.memoryCopy) return 2;
    }
  }
  throw new Error(`the linker does not know the instruction 0x${op.toString(16)}`);
}
