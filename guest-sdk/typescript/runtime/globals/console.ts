// `console` writes to the server's log.

import { type Level, log } from "../host";
import { inspect } from "../inspect";

const PLACEHOLDER = /%[sdifoOjc%]/g;

function show(value: unknown): string {
  return typeof value === "string" ? value : inspect(value);
}

function format(values: unknown[]): string {
  const [first, ...rest] = values;
  if (typeof first !== "string" || rest.length === 0) return values.map(show).join(" ");
  const filled = first.replace(PLACEHOLDER, (placeholder) => {
    if (placeholder === "%%") return "%";
    if (rest.length === 0) return placeholder;
    const value = rest.shift();
    // `%c` takes a style, which a log has no use for.
    return placeholder === "%c" ? "" : show(value);
  });
  return [filled, ...rest.map(show)].join(" ");
}

function writer(level: Level): (...values: unknown[]) => void {
  return (...values) => log(level, format(values));
}

export const console = {
  debug: writer("debug"),
  log: writer("info"),
  info: writer("info"),
  dir: writer("info"),
  table: writer("info"),
  warn: writer("warn"),
  error: writer("error"),
  trace(...values: unknown[]): void {
    const trace = new Error(format(values));
    trace.name = "Trace";
    log("info", inspect(trace));
  },
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) log("error", `Assertion failed: ${format(values)}`);
  },
};
