// Turns QuickJS's stack traces, which point into the bundle, into frames of the author's files.

/** The name under which QuickJS knows the bundle. */
export const BUNDLE = "bundle.js";

/** A row is a line and column of the bundle, an index into `files`, and a line of that file. */
export const ROW_LENGTH = 4;
/** In place of a file, for code whose frames are not shown: the SDK's and the bundler's. */
export const HIDDEN = -1;

export interface SourceMap {
  files: string[];
  /** In order. Each holds until the next. Lines and columns count from 1. */
  rows: Int32Array;
}

export interface Frame {
  name: string;
  file: string;
  line: number;
}

/** Innermost first. Builtins, and code from `eval`, have no frames. */
export function framesOf(stack: string, map: SourceMap): Frame[] {
  const frames: Frame[] = [];
  // Each line is `    at NAME (bundle.js:LINE:COLUMN)`.
  for (const text of stack.split("\n")) {
    const start = text.lastIndexOf(` (${BUNDLE}:`);
    if (start < 0) continue;
    const [, line, column] = text.slice(start, -1).split(":");
    const row = findRow(map.rows, Number(line), Number(column));
    const file = map.files[map.rows[row + 2] ?? HIDDEN];
    if (file === undefined) continue;
    const name = text.slice(text.indexOf("at ") + 3, start);
    frames.push({ name, file, line: map.rows[row + 3] ?? 0 });
  }
  return frames;
}

/** The offset of the last row that is not after this place. Negative if there is none. */
function findRow(rows: Int32Array, line: number, column: number): number {
  let low = 0;
  let high = rows.length / ROW_LENGTH;
  while (low < high) {
    const middle = (low + high) >> 1;
    const rowLine = rows[middle * ROW_LENGTH] as number;
    const rowColumn = rows[middle * ROW_LENGTH + 1] as number;
    if (rowLine < line || (rowLine === line && rowColumn <= column)) low = middle + 1;
    else high = middle;
  }
  return (low - 1) * ROW_LENGTH;
}

export function formatFrames(frames: Frame[]): string {
  return frames.map(({ name, file, line }) => `\n    at ${name} (${file}:${line})`).join("");
}
