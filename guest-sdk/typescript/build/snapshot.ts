// Starts QuickJS and runs the bundle's top level, in Node, and takes the state that results. Each
// request's instance begins from that state.

import { BUNDLE, type Frame, formatFrames, framesOf } from "../runtime/source-map";
import type { Script } from "./bundle";
import { BuildError } from "./error";
import { prepareHeap, segmentsOf } from "./heap";
import type { Linked, State } from "./link";
import type { Description } from "./metadata";
import { type Exports, QuickJs, Thrown } from "./quickjs";

const PAGE = 65_536;
const HANDLERS = ["onConfigure", "onEvaluate", "onSample", "onRejection"];
const GLOBALS = ["context", "countdown", "noName", ...HANDLERS];

/**
 * QuickJS must throw its RangeError, which has the script's stack, before the host's 1 MiB of
 * native stack runs out.
 */
const MAX_STACK_BYTES = 384 << 10;
/** What QuickJS sets its countdown to before it calls the interrupt handler. */
const FULL_COUNTDOWN = 10_000;
const MAX_CONTEXT_BYTES = 1024;
const MAX_SECONDS = 60;

export function snapshot(
  linked: Linked,
  script: Script,
): { state: State; description: Description } {
  try {
    // The compiler leaves much garbage, so it gets an instance of its own.
    const bytecode = new Run(linked, script).engine.compile(script.code, BUNDLE);
    return new Run(linked, script).capture(bytecode);
  } catch (error) {
    if (!(error instanceof Thrown)) throw error;
    throw new BuildError(
      error.message + formatFrames(framesOf(error.scriptStack, script.sourceMap)),
    );
  }
}

class Run {
  private readonly instance: WebAssembly.Instance;
  readonly engine: QuickJs;
  private stage: "starting" | "calibrating" | "running" = "starting";
  private seed = 1n;
  private readonly deadline = Date.now() + MAX_SECONDS * 1000;

  constructor(
    private readonly linked: Linked,
    private readonly script: Script,
  ) {
    const module = new WebAssembly.Module(linked.wasm);
    const imports: Record<string, Record<string, unknown>> = {};
    for (const each of WebAssembly.Module.imports(module)) {
      imports[each.module] ??= {};
      Object.assign(imports[each.module] ?? {}, {
        [each.name]: this.standIn(each.module, each.name),
      });
    }
    this.instance = new WebAssembly.Instance(module, imports as WebAssembly.Imports);
    this.engine = new QuickJs(this.instance.exports as unknown as Exports);
    this.engine.exports.JS_SetMaxStackSize(this.engine.runtime, MAX_STACK_BYTES);
  }

  capture(bytecode: Uint8Array): { state: State; description: Description } {
    const { engine, script } = this;
    const { exports } = engine;
    this.global("context").value = engine.context;
    this.global("noName").value = exports.malloc(1);
    engine.memory[this.global("noName").value] = 0;
    exports.qjs_set_interrupt_handler(1);
    this.stage = "calibrating";
    engine.evaluate(`for (let turn = 0; turn < ${FULL_COUNTDOWN}; turn++);`);

    const files = JSON.stringify(script.sourceMap.files);
    const bridge = engine.evaluate(`globalThis.tollgateEngine = { sourceFiles: ${files} }`);
    engine.set(bridge, "sourceRows", engine.newBytes(new Uint8Array(script.sourceMap.rows.buffer)));
    for (const [name, slot] of this.linked.methods)
      engine.set(bridge, name, engine.newFunction(slot));
    engine.run(bytecode);
    engine.evaluate("delete globalThis.tollgateEngine");

    const exported = engine.get(bridge, "exported");
    for (const name of HANDLERS) this.global(name).value = engine.get(exported, name);
    const description = JSON.parse(engine.text(engine.get(exported, "description")));
    exports.qjs_set_promise_rejection_handler(1);
    prepareHeap(engine);

    const state = {
      pages: engine.memory.length / PAGE,
      data: segmentsOf(engine),
      globals: new Map(GLOBALS.map((name) => [name, this.global(name).value])),
    };
    return { state, description };
  }

  private global(name: string): WebAssembly.Global {
    return this.instance.exports[name] as WebAssembly.Global;
  }

  /** Stands for a function of the host's. A build gives the same module every time. */
  private standIn(module: string, name: string): (...parameters: number[]) => unknown {
    switch (`${module.split("@")[0]}#${name}`) {
      case "tollgate:policy/stack#is-sample-due":
        return () => this.poll();
      case "tollgate:policy/log#log":
        return (_level, at = 0, length = 0) => {
          console.error(this.engine.memory.toString("utf8", at, at + length));
        };
      case "wasi:clocks/monotonic-clock#now":
        return () => 0n;
      case "wasi:clocks/wall-clock#now":
        return (at = 0) => {
          this.refuseInAuthorsCode("the time");
          new Uint8Array((this.instance.exports.memory as WebAssembly.Memory).buffer, at, 16).fill(
            0,
          );
        };
      case "wasi:random/random#get-random-u64":
        return () => {
          this.refuseInAuthorsCode("a random number");
          this.seed = BigInt.asUintN(64, this.seed * 6364136223846793005n + 1n);
          return this.seed >> 32n;
        };
      default:
        return () => {
          throw this.refusal("the host's answer");
        };
    }
  }

  private poll(): number {
    if (this.stage === "calibrating") {
      this.global("countdown").value = this.findCountdown();
      this.stage = "running";
    }
    if (Date.now() < this.deadline) return 0;
    throw new Thrown(`the top level has run for ${MAX_SECONDS} s`, this.engine.stack());
  }

  /** QuickJS has no call to set how often it polls, and its own rate is too low for a profile. */
  private findCountdown(): number {
    const { context, memory } = this.engine;
    for (let at = context; at < context + MAX_CONTEXT_BYTES; at += 4) {
      if (memory.readInt32LE(at) === FULL_COUNTDOWN) return at;
    }
    throw new Error("this build of QuickJS has no interrupt counter where one is expected");
  }

  /**
   * `const now = new Date()` at the top level would judge every request by the time of the build.
   * Packages do such things as they load, for names and feature tests, and are let be.
   */
  private refuseInAuthorsCode(what: string): void {
    if (this.stage !== "running") return;
    // A CommonJS module loads inside the bundler's `__require`.
    const [loading = ""] = this.engine.stack().split(/at __require\d* /);
    const topLevel: Frame | undefined = framesOf(loading, this.script.sourceMap).at(-1);
    if (topLevel && !topLevel.file.startsWith("node_modules/")) throw this.refusal(what);
  }

  private refusal(what: string): Thrown {
    const message = `the top level runs once, at build time, so it cannot have ${what}; ask inside the policy's function`;
    return new Thrown(message, this.engine.stack());
  }
}
