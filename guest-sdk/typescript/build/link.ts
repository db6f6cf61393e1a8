// Links QuickJS and the glue into one module, since each further module in a component adds to the
// time that every request takes to start. Functions that nothing reaches are left out.

import { constant, join, name, section, sized, unsigned, vector } from "./wasm/encode";
import { HEADER, Kind, Op, Section, Type } from "./wasm/format";
import type { Import, Module, Segment } from "./wasm/parse";
import { relocate } from "./wasm/relocate";

const ENGINE = "engine";
const METHOD_PREFIX = "js:";
/** A body with no locals. */
const TRAP = Uint8Array.of(0, Op.unreachable, Op.end);

/** What an instance starts with, in place of the modules' own data. */
export interface State {
  pages: number;
  data: Segment[];
  /** The values of the glue's globals, by the names that it exports them under. */
  globals: Map<string, number | bigint>;
}

export interface Linked {
  wasm: Uint8Array;
  /** The table slot of each method of `engine`. It is the same with and without a state. */
  methods: Map<string, number>;
}

/** Without `finished`, the module has all the exports of both, for the snapshot to use. */
export function link(
  engine: Module,
  glue: Module,
  finished?: { state: State; exports: string[] },
): Linked {
  const linker = new Linker(engine, glue);
  const table = engine.table.map((index) => linker.functionIndex(engine, index));
  const methods = new Map<string, number>();
  for (const [title, { index }] of glue.exports) {
    if (!title.startsWith(METHOD_PREFIX)) continue;
    // Slot 0 is C's null pointer, so the new length is the slot.
    methods.set(title.slice(METHOD_PREFIX.length), table.push(linker.functionIndex(glue, index)));
  }
  const exports = [engine, glue].flatMap((module) =>
    [...module.exports]
      .filter(([title]) => finished?.exports.includes(title) ?? true)
      .map(([title, { kind, index }]) =>
        join(name(title), [kind], unsigned(linker.index(module, kind, index))),
      ),
  );
  const { types, bodies } = linker.reachedFunctions();
  const { pages, data } = finished?.state ?? engine;
  const slots = unsigned(table.length + 1);

  const wasm = join(
    HEADER,
    section(Section.type, [...engine.types, ...glue.types]),
    section(Section.import, linker.encodeImports()),
    section(Section.function, types.map(unsigned)),
    section(Section.table, [[Type.functionReference, 1, ...slots, ...slots]]),
    section(Section.memory, [[0, ...unsigned(pages)]]),
    section(Section.global, encodeGlobals(engine, glue, finished?.state)),
    section(Section.export, exports),
    section(Section.element, [join([0], constant(Type.i32, 1), vector(table.map(unsigned)))]),
    section(Section.code, bodies.map(sized)),
    section(
      Section.data,
      data.map(({ address, bytes }) => join([0], constant(Type.i32, address), sized(bytes))),
    ),
  );
  return { wasm, methods };
}

function encodeGlobals(engine: Module, glue: Module, state: State | undefined): Uint8Array[] {
  const values = new Map<unknown, number | bigint>();
  const imported = importsOf(glue, Kind.global).length;
  for (const [title, value] of state?.globals ?? []) {
    values.set(glue.globals[exported(glue, title) - imported], value);
  }
  return [...engine.globals, ...glue.globals].map((global) => {
    const value = values.get(global);
    const initial = value === undefined ? global.initial : constant(global.type, value);
    return join([global.type, Number(global.isMutable)], initial);
  });
}

function importsOf(module: Module, kind: number): Import[] {
  return module.imports.filter((each) => each.kind === kind);
}

function exported(module: Module, title: string): number {
  const found = module.exports.get(title);
  if (found === undefined) throw new Error(`nothing exports ${title}`);
  return found.index;
}

/** Gives each function its new index when it is first reached. */
class Linker {
  private readonly hostImports: Import[];
  private readonly reached: { module: Module; type: number; body: Uint8Array }[] = [];
  private readonly engineIndices = new Map<number, number>();
  private readonly glueIndices = new Map<number, number>();

  constructor(
    private readonly engine: Module,
    private readonly glue: Module,
  ) {
    this.hostImports = glue.imports.filter(({ module }) => module !== ENGINE);
  }

  index(module: Module, kind: number, index: number): number {
    if (kind === Kind.function) return this.functionIndex(module, index);
    return kind === Kind.global ? this.globalIndex(module, index) : index;
  }

  functionIndex(module: Module, index: number): number {
    const indices = module === this.engine ? this.engineIndices : this.glueIndices;
    const found = indices.get(index) ?? this.reach(module, index);
    indices.set(index, found);
    return found;
  }

  encodeImports(): Uint8Array[] {
    return this.hostImports.map((each) => {
      const type = unsigned(this.typeIndex(this.glue, each.type));
      return join(name(each.module), name(each.name), [Kind.function], type);
    });
  }

  /** Relocating a body reaches the functions that it calls, so the list grows meanwhile. */
  reachedFunctions(): { types: number[]; bodies: Uint8Array[] } {
    const types: number[] = [];
    const bodies: Uint8Array[] = [];
    for (const { module, type, body } of this.reached) {
      types.push(this.typeIndex(module, type));
      bodies.push(
        relocate(body, {
          ofFunction: (index) => this.functionIndex(module, index),
          ofGlobal: (index) => this.globalIndex(module, index),
        }),
      );
    }
    return { types, bodies };
  }

  private reach(module: Module, index: number): number {
    const imports = importsOf(module, Kind.function);
    const imported = imports[index];
    if (imported === undefined) {
      const own = index - imports.length;
      return this.add(module, module.functions[own] as number, module.bodies[own] as Uint8Array);
    }
    if (this.hostImports.includes(imported)) return this.hostImports.indexOf(imported);
    if (module === this.glue) {
      return this.functionIndex(this.engine, exported(this.engine, imported.name));
    }
    const provided = this.glue.exports.get(`${ENGINE}:${imported.name}`);
    if (provided === undefined) return this.add(module, imported.type, TRAP);
    return this.functionIndex(this.glue, provided.index);
  }

  private add(module: Module, type: number, body: Uint8Array): number {
    this.reached.push({ module, type, body });
    return this.hostImports.length + this.reached.length - 1;
  }

  private globalIndex(module: Module, index: number): number {
    if (module === this.engine) return index;
    const imports = importsOf(module, Kind.global);
    const imported = imports[index];
    if (imported !== undefined) return exported(this.engine, imported.name);
    return this.engine.globals.length + index - imports.length;
  }

  /** The engine's types come first, so that its bodies can keep their indices of types. */
  private typeIndex(module: Module, type: number): number {
    return module === this.engine ? type : this.engine.types.length + type;
  }
}
