// Drives an instance of the linked module through QuickJS's C API, at build time.

/** A JavaScript value inside the instance. */
export type Value = bigint;

const EXCEPTION_TAG = 6n;

// The flags of JS_Eval.
const STRICT_SCRIPT = 1 << 3;
const COMPILE_ONLY = 1 << 5;
// The flags of JS_WriteObject and JS_ReadObject.
const BYTECODE = 1 << 0;
const STRIP_SOURCE = 1 << 4;

export interface Exports {
  memory: WebAssembly.Memory;
  _initialize(): void;
  malloc(size: number): number;
  free(address: number): void;
  qjs_init(): number;
  qjs_get_context_ptr(): number;
  qjs_get_runtime_ptr(): number;
  qjs_get_allocated_size(): number;
  qjs_set_interrupt_handler(isOn: number): void;
  qjs_set_promise_rejection_handler(isOn: number): void;
  JS_Eval(context: number, code: number, length: number, file: number, flags: number): Value;
  JS_GetException(context: number): Value;
  JS_EvalFunction(context: number, script: Value): Value;
  JS_WriteObject(context: number, length: number, value: Value, flags: number): number;
  JS_ReadObject(context: number, address: number, length: number, flags: number): Value;
  JS_GetPropertyStr(context: number, object: Value, name: number): Value;
  JS_SetPropertyStr(context: number, object: Value, name: number, value: Value): number;
  JS_NewCFunction2(context: number, slot: number, name: number, ...zeros: number[]): Value;
  JS_NewError(context: number): Value;
  JS_NewUint8ArrayCopy(context: number, address: number, length: number): Value;
  JS_ToCStringLen2(context: number, length: number, value: Value, isCesu8: number): number;
  JS_RunGC(runtime: number): void;
  JS_SetGCThreshold(runtime: number, bytes: number): void;
  JS_SetMaxStackSize(runtime: number, bytes: number): void;
}

/** What a script threw. */
export class Thrown extends Error {
  constructor(
    message: string,
    readonly scriptStack: string,
  ) {
    super(message);
  }
}

/** It never frees a value: the few that it makes are meant to last. */
export class QuickJs {
  readonly context: number;
  readonly runtime: number;

  constructor(readonly exports: Exports) {
    exports._initialize();
    if (exports.qjs_init() !== 0) throw new Error("QuickJS does not start");
    this.context = exports.qjs_get_context_ptr();
    this.runtime = exports.qjs_get_runtime_ptr();
  }

  /** Valid until the memory next grows. */
  get memory(): Buffer {
    return Buffer.from(this.exports.memory.buffer);
  }

  evaluate(code: string): Value {
    return this.callEval(code, "build", STRICT_SCRIPT);
  }

  /** Returns bytecode that has positions, but not the source text of each function. */
  compile(code: string, file: string): Uint8Array {
    const { context, exports } = this;
    const script = this.callEval(code, file, STRICT_SCRIPT | COMPILE_ONLY);
    const length = exports.malloc(4);
    const address = exports.JS_WriteObject(context, length, script, BYTECODE | STRIP_SOURCE);
    if (address === 0) throw new Error("QuickJS cannot write its bytecode");
    return this.memory.subarray(address, address + this.memory.readUInt32LE(length));
  }

  run(bytecode: Uint8Array): void {
    const script = this.withBytes(bytecode, (address, length) =>
      this.checked(this.exports.JS_ReadObject(this.context, address, length, BYTECODE)),
    );
    this.checked(this.exports.JS_EvalFunction(this.context, script));
  }

  /** Where the running script is. */
  stack(): string {
    return this.text(this.get(this.exports.JS_NewError(this.context), "stack"));
  }

  get(object: Value, key: string): Value {
    return this.withBytes(key, (name) =>
      this.exports.JS_GetPropertyStr(this.context, object, name),
    );
  }

  set(object: Value, key: string, value: Value): void {
    this.withBytes(key, (name) =>
      this.exports.JS_SetPropertyStr(this.context, object, name, value),
    );
  }

  newFunction(slot: number): Value {
    return this.withBytes("", (name) =>
      this.exports.JS_NewCFunction2(this.context, slot, name, 0, 0, 0),
    );
  }

  newBytes(bytes: Uint8Array): Value {
    return this.withBytes(bytes, (address, length) =>
      this.exports.JS_NewUint8ArrayCopy(this.context, address, length),
    );
  }

  text(value: Value): string {
    const address = this.exports.JS_ToCStringLen2(this.context, 0, value, 0);
    return this.memory.toString("utf8", address, this.memory.indexOf(0, address));
  }

  private callEval(code: string, file: string, flags: number): Value {
    return this.withBytes(code, (address, length) =>
      this.withBytes(file, (name) =>
        this.checked(this.exports.JS_Eval(this.context, address, length, name, flags)),
      ),
    );
  }

  private checked(value: Value): Value {
    if (value >> 32n !== EXCEPTION_TAG) return value;
    const thrown = this.exports.JS_GetException(this.context);
    throw new Thrown(this.text(thrown), this.text(this.get(thrown, "stack")));
  }

  /** Lends a copy that ends in NUL, and then clears it so that the snapshot does not keep it. */
  private withBytes<T>(given: string | Uint8Array, use: (address: number, length: number) => T): T {
    const bytes = Buffer.from(given);
    const address = this.exports.malloc(bytes.length + 1);
    this.memory.set(bytes, address);
    this.memory[address + bytes.length] = 0;
    const result = use(address, bytes.length);
    this.memory.fill(0, address, address + bytes.length);
    this.exports.free(address);
    return result;
  }
}
