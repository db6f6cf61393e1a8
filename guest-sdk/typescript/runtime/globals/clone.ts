// `structuredClone`, without transfers.

export function structuredClone(value: unknown): unknown {
  return clone(value, new Map());
}

function clone(value: unknown, clones: Map<unknown, unknown>): unknown {
  if (typeof value === "function" || typeof value === "symbol") {
    throw new DOMException(`a ${typeof value} cannot be cloned`, "DataCloneError");
  }
  if (typeof value !== "object" || value === null) return value;
  if (clones.has(value)) return clones.get(value);

  const copy = shell(value, clones);
  clones.set(value, copy);
  if (value instanceof Map && copy instanceof Map) {
    for (const [key, item] of value) copy.set(clone(key, clones), clone(item, clones));
  } else if (value instanceof Set && copy instanceof Set) {
    for (const item of value) copy.add(clone(item, clones));
  } else if (!ArrayBuffer.isView(value)) {
    const members = copy as Record<string, unknown>;
    for (const key of Object.keys(members)) members[key] = clone(members[key], clones);
  }
  return copy;
}

/** A copy whose members are still the original's. A Map or a Set is empty. */
function shell(value: object, clones: Map<unknown, unknown>): object {
  if (Array.isArray(value)) return value.slice();
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof Error) return Reflect.construct(Error, [value.message], value.constructor);
  if (ArrayBuffer.isView(value)) {
    const length = "length" in value ? value.length : value.byteLength;
    const buffer = clone(value.buffer, clones);
    return Reflect.construct(value.constructor, [buffer, value.byteOffset, length]);
  }
  if (Symbol.toStringTag in value) {
    throw new DOMException(`a ${value[Symbol.toStringTag]} cannot be cloned`, "DataCloneError");
  }
  return { ...value };
}
