// Shows any value on one line, for `console`.

import { formatFrames } from "./source-map";
import { framesOfThrown } from "./stack";

const MAX_DEPTH = 6;
const MAX_ITEMS = 100;

export function inspect(value: unknown, parents: unknown[] = []): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error) return String(value) + formatFrames(framesOfThrown(value));
  if (value instanceof RegExp) return String(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length >= MAX_DEPTH) return "…";

  const show = (item: unknown) => inspect(item, [...parents, value]);
  if ("toJSON" in value && typeof value.toJSON === "function") return show(value.toJSON());
  if (Array.isArray(value)) return `[${some(value, show)}]`;
  if (value instanceof Set) return `Set [${some([...value], show)}]`;
  if (value instanceof Map) {
    return `Map {${some([...value], ([key, item]) => `${show(key)}: ${show(item)}`)}}`;
  }
  return `{${some(Object.entries(value), ([key, item]) => `${key}: ${show(item)}`)}}`;
}

function some<T>(items: T[], show: (item: T) => string): string {
  const shown = items.slice(0, MAX_ITEMS).map(show);
  if (items.length > MAX_ITEMS) shown.push(`and ${items.length - MAX_ITEMS} more`);
  return shown.join(", ");
}
