// Tells the host where the script is, through wit/stack.wit.

import { Writer } from "./abi";
import { callHost, engine } from "./engine";
import { type Frame, framesOf } from "./source-map";

const FRAME_SIZE = 20;

const sourceMap = { files: engine.sourceFiles, rows: new Int32Array(engine.sourceRows.buffer) };

/** Only an Error has a stack. */
export function framesOfThrown(thrown: unknown): Frame[] {
  const stack = thrown instanceof Error ? thrown.stack : undefined;
  return typeof stack === "string" ? framesOf(stack, sourceMap) : [];
}

/** Ends the evaluation as a fault. */
export function crash(message: string, thrown: unknown): never {
  const writer = new Writer();
  const frames = writeFrames(writer, framesOfThrown(thrown));
  callHost("tollgate:policy/stack@1.0.0#crash", ...writer.text(message), ...frames);
  throw thrown;
}

export function sample(): void {
  const writer = new Writer();
  const frames = writeFrames(writer, framesOf(currentStack(), sourceMap));
  callHost("tollgate:policy/stack@1.0.0#sample", ...frames);
  writer.free();
}

/**
 * QuickJS notes a function's position only at a call or an exception. Its own trace leaves out a
 * function that has made no call yet, while its call sites still give a line in that function.
 */
function currentStack(): string {
  const authors = Error.prepareStackTrace;
  Error.prepareStackTrace = (_error, sites) => sites.map(describeSite).join("\n");
  try {
    return new Error().stack ?? "";
  } finally {
    Error.prepareStackTrace = authors;
  }
}

function describeSite(site: NodeJS.CallSite): string {
  const place = `${site.getFileName()}:${site.getLineNumber()}:${site.getColumnNumber()}`;
  return `at ${site.getFunctionName() || "<anonymous>"} (${place})`;
}

function writeFrames(writer: Writer, frames: Frame[]): number[] {
  return writer.list(frames, FRAME_SIZE, (at, { name, file, line }) => {
    writer.storeText(at, name);
    writer.storeText(at + 8, file);
    engine.store(at + 16, line);
  });
}
