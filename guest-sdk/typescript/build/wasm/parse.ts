// Parses as much of a module as the linker needs. It reads only the pinned engine and the glue,
// and refuses any feature that they do not use.

import { HEADER, Kind, Op, Section, Type } from "./format";
import { Reader } from "./reader";

export interface Import {
  module: string;
  name: string;
  kind: number;
  /** Of a function. */
  type: number;
}

export interface Global {
  type: number;
  isMutable: boolean;
  /** A constant expression. */
  initial: Uint8Array;
}

export interface Segment {
  address: number;
  bytes: Uint8Array;
}

export interface Module {
  /** Each is still encoded. */
  types: Uint8Array[];
  imports: Import[];
  /** The type of each function that is not imported. */
  functions: number[];
  bodies: Uint8Array[];
  pages: number;
  globals: Global[];
  exports: Map<string, { kind: number; index: number }>;
  /** The functions in the table, from slot 1. */
  table: number[];
  data: Segment[];
}

export function parseModule(wasm: Uint8Array): Module {
  const module: Module = {
    types: [],
    imports: [],
    functions: [],
    bodies: [],
    pages: 0,
    globals: [],
    exports: new Map(),
    table: [],
    data: [],
  };
  const sections = new Reader(wasm.subarray(HEADER.length));
  while (!sections.isAtEnd) parseSection(sections.byte(), new Reader(sections.sized()), module);
  return module;
}

function parseSection(id: number, reader: Reader, module: Module): void {
  switch (id) {
    case Section.type:
      module.types = reader.vector(() => reader.span(() => skipType(reader)));
      break;
    case Section.import:
      module.imports = reader.vector(() => parseImport(reader));
      break;
    case Section.function:
      module.functions = reader.vector(() => reader.number());
      break;
    case Section.memory:
      reader.expect(1, "one memory");
      reader.expect(0, "a memory with no maximum");
      module.pages = reader.number();
      break;
    case Section.global:
      module.globals = reader.vector(() => ({
        type: reader.byte(),
        isMutable: reader.byte() === 1,
        initial: reader.span(() => parseConstant(reader)),
      }));
      break;
    case Section.export:
      reader.vector(() =>
        module.exports.set(reader.name(), { kind: reader.byte(), index: reader.number() }),
      );
      break;
    case Section.element:
      reader.expect(1, "one element segment");
      reader.expect(0, "an active element segment");
      if (parseConstant(reader) !== 1) throw new Error("the table must be filled from slot 1");
      module.table = reader.vector(() => reader.number());
      break;
    case Section.code:
      module.bodies = reader.vector(() => reader.sized());
      break;
    case Section.data:
      module.data = reader.vector(() => {
        reader.expect(0, "active data segments");
        return { address: parseConstant(reader), bytes: reader.sized() };
      });
      break;
    case Section.custom:
    case Section.table:
    case Section.dataCount:
      break;
    default:
      throw new Error(`the linker does not know section ${id}`);
  }
}

function skipType(reader: Reader): void {
  reader.expect(Type.function, "function types");
  const _parameters = reader.sized();
  const _results = reader.sized();
}

function parseImport(reader: Reader): Import {
  const module = reader.name();
  const name = reader.name();
  const kind = reader.byte();
  if (kind === Kind.function) return { module, name, kind, type: reader.number() };
  if (kind === Kind.table) throw new Error("the linker takes no imported table");
  // A memory with no maximum, and a global, are each described by two numbers.
  reader.number();
  reader.number();
  return { module, name, kind, type: 0 };
}

/** Right for a value that is not negative. */
function parseConstant(reader: Reader): number {
  const op = reader.byte();
  if (op !== Op.i32Const && op !== Op.i64Const) throw new Error("expected an integer constant");
  const value = reader.number();
  reader.expect(Op.end, "plain constants");
  return value;
}
