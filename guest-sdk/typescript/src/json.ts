// JSON with exact integers. One that a number cannot hold is a bigint.

export type Members = Record<string, unknown>;

/** A JSON text. Each call parses it anew. */
export type Json = () => unknown;

/** A string or a number, so that digits inside a string are passed over. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

export function isMembers(value: unknown): value is Members {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A member of the object itself. A key such as `constructor` must not reach its prototype. */
export function member(object: Members, key: string): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/**
 * Parses the text as it is, and again with its long integers in quotes. Where the first reading
 * has a number and the second a string, the string holds the exact digits. No text can forge that.
 */
export function parse(text: string): unknown {
  const rounded: unknown = JSON.parse(text);
  const quoted = text.replace(TOKEN, (token) => (LONG_INTEGER.test(token) ? `"${token}"` : token));
  return quoted.length === text.length ? rounded : restoreIntegers(rounded, JSON.parse(quoted));
}

function restoreIntegers(rounded: unknown, quoted: unknown): unknown {
  if (typeof rounded === "number" && typeof quoted === "string") {
    return Number.isSafeInteger(rounded) ? rounded : BigInt(quoted);
  }
  if (typeof rounded === "object" && rounded !== null) {
    const members = rounded as Members;
    for (const key of Object.keys(members)) {
      members[key] = restoreIntegers(members[key], (quoted as Members)[key]);
    }
  }
  return rounded;
}

/** What a value stands for in JSON: a Date or a Quantity stands for its text. */
export function plain(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === "function") return toJSON.call(value);
  if (!Array.isArray(value) && Symbol.toStringTag in value) {
    throw new TypeError(`a ${String(value[Symbol.toStringTag])} cannot be written as JSON`);
  }
  return value;
}

/**
 * Writes a bigint as an integer. Refuses what `JSON.stringify` would quietly turn into null or
 * `{}`, such as NaN and a Map.
 */
export function stringify(given: unknown, nullMembers: "keep" | "drop" = "keep"): string {
  const value = plain(given);
  if (typeof value === "string") return JSON.stringify(value);
  if (Array.isArray(value)) {
    const items: string[] = [];
    for (const item of value) items.push(stringify(item, nullMembers));
    return `[${items.join(",")}]`;
  }
  if (isMembers(value)) {
    const members: string[] = [];
    for (const key of Object.keys(value)) {
      const item = value[key];
      if (item === undefined || (item === null && nullMembers === "drop")) continue;
      members.push(`${JSON.stringify(key)}:${stringify(item, nullMembers)}`);
    }
    return `{${members.join(",")}}`;
  }
  const isScalar = value === null || typeof value === "boolean" || typeof value === "bigint";
  if (isScalar || Number.isFinite(value)) return String(value);
  const what = typeof value === "number" || value === undefined ? value : `a ${typeof value}`;
  throw new TypeError(`${what} cannot be written as JSON`);
}

/** Whether two values are the same JSON, in whatever order their members come. */
export function equal(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (Array.isArray(left)) {
    if (!Array.isArray(right) || left.length !== right.length) return false;
    for (let index = 0; index < left.length; index++) {
      if (!equal(left[index], right[index])) return false;
    }
    return true;
  }
  if (isMembers(left)) {
    if (!isMembers(right)) return false;
    const keys = Object.keys(left);
    if (keys.length !== Object.keys(right).length) return false;
    for (const key of keys) {
      if (!equal(left[key], member(right, key))) return false;
    }
    return true;
  }
  return isNumeric(left) && isNumeric(right) && left <= right && left >= right;
}

function isNumeric(value: unknown): value is number | bigint {
  return typeof value === "number" || typeof value === "bigint";
}
