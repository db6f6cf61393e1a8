// Describes settings once, for their TypeScript type, their check at load and their JSON Schema.

import { isMembers, type Members, member } from "./json";
import type { Outcome, StandardSchema } from "./settings";

/** The type of the settings that a schema reads. */
export type Infer<S> = S extends Schema<infer T> ? T : never;

/** It never quotes the value, which may be a secret. */
class Mismatch {
  readonly path: PropertyKey[] = [];
  constructor(readonly message: string) {}
}

export class Schema<T> implements StandardSchema<T> {
  readonly "~standard": StandardSchema<T>["~standard"];

  constructor(
    /** Throws if the value does not fit. */
    readonly read: (value: unknown) => T,
    readonly json: Members,
    readonly isRequired = true,
  ) {
    this["~standard"] = {
      version: 1,
      vendor: "tollgate",
      validate: (value) => attempt(read, value),
      jsonSchema: { input: () => json },
    };
  }

  /** May be absent or null. */
  optional(): Schema<T | undefined> {
    const read = (value: unknown) => (isAbsent(value) ? undefined : this.read(value));
    return new Schema(read, this.json, false);
  }

  /** Stands for an absent or null setting. It is written as it would be in a Policy. */
  default(fallback: NonNullable<unknown>): Schema<T> {
    this.read(fallback);
    const read = (value: unknown) => this.read(value ?? fallback);
    return new Schema(read, { ...this.json, default: fallback }, false);
  }

  /** What an editor shows for the setting. */
  describe(description: string): Schema<T> {
    return new Schema(this.read, { ...this.json, description }, this.isRequired);
  }

  /** Converts the value as the settings are read. An exception refuses them. */
  transform<U>(convert: (value: T) => U): Schema<U> {
    return new Schema((value) => convert(this.read(value)), this.json, this.isRequired);
  }
}

function attempt<T>(read: (value: unknown) => T, value: unknown): Outcome<T> {
  try {
    return { value: read(value) };
  } catch (error) {
    return { issues: [asMismatch(error)] };
  }
}

function asMismatch(error: unknown): Mismatch {
  if (error instanceof Mismatch) return error;
  return new Mismatch(error instanceof Error ? error.message : String(error));
}

function readAt<T>(key: PropertyKey, schema: Schema<T>, value: unknown): T {
  try {
    return schema.read(value);
  } catch (error) {
    const mismatch = asMismatch(error);
    mismatch.path.unshift(key);
    throw mismatch;
  }
}

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null;
}

function expected(what: string, value: unknown): never {
  throw new Mismatch(isAbsent(value) ? `missing; expected ${what}` : `expected ${what}`);
}

export interface Bounds {
  minimum?: number;
  maximum?: number;
}

function within(value: number, { minimum, maximum }: Bounds): number {
  if (minimum !== undefined && value < minimum) expected(`at least ${minimum}`, value);
  if (maximum !== undefined && value > maximum) expected(`at most ${maximum}`, value);
  return value;
}

export function string(): Schema<string> {
  const read = (value: unknown) =>
    typeof value === "string" ? value : expected("a string", value);
  return new Schema(read, { type: "string" });
}

export function boolean(): Schema<boolean> {
  const read = (value: unknown) =>
    typeof value === "boolean" ? value : expected("true or false", value);
  return new Schema(read, { type: "boolean" });
}

export function number(bounds: Bounds = {}): Schema<number> {
  const read = (value: unknown) =>
    typeof value === "number" ? within(value, bounds) : expected("a number", value);
  return new Schema(read, { type: "number", ...bounds });
}

export function integer(bounds: Bounds = {}): Schema<number> {
  const read = (value: unknown) =>
    Number.isSafeInteger(value)
      ? within(value as number, bounds)
      : expected("an integer of at most 53 bits", value);
  return new Schema(read, { type: "integer", ...bounds });
}

/** An integer of any size. */
export function bigint(): Schema<bigint> {
  const read = (value: unknown) =>
    typeof value === "bigint" || Number.isSafeInteger(value)
      ? BigInt(value as number | bigint)
      : expected("an integer", value);
  return new Schema(read, { type: "integer" });
}

export function oneOf<const Choice extends string>(...choices: Choice[]): Schema<Choice> {
  const read = (value: unknown) =>
    choices.find((choice) => choice === value) ?? expected(`one of ${choices.join(", ")}`, value);
  return new Schema(read, { type: "string", enum: choices });
}

/** Any JSON. */
export function unknown(): Schema<unknown> {
  return new Schema((value) => value ?? expected("a value", value), {});
}

export function array<T>(items: Schema<T>): Schema<T[]> {
  const read = (value: unknown) =>
    Array.isArray(value)
      ? value.map((item, index) => readAt(index, items, item))
      : expected("a list", value);
  return new Schema(read, { type: "array", items: items.json });
}

/** A map with any keys. It has no prototype, so a name such as `constructor` is not found in it. */
export function record<T>(values: Schema<T>): Schema<Record<string, T>> {
  const read = (value: unknown) => {
    if (!isMembers(value)) return expected("a map", value);
    const entries: Record<string, T> = Object.create(null);
    for (const key of Object.keys(value)) entries[key] = readAt(key, values, value[key]);
    return entries;
  };
  return new Schema(read, { type: "object", additionalProperties: values.json });
}

/** Refuses a field that it does not name, so that a misspelt setting is not ignored. */
export function object<Fields extends Record<string, Schema<unknown>>>(
  fields: Fields,
): Schema<{ [Name in keyof Fields]: Infer<Fields[Name]> }> {
  const named = Object.entries(fields);
  const names = Object.keys(fields);
  const read = (value: unknown) => {
    if (!isMembers(value)) return expected("a map", value);
    for (const key of Object.keys(value)) {
      if (!names.includes(key)) {
        throw new Mismatch(`unknown field \`${key}\`; the fields are ${names.join(", ")}`);
      }
    }
    const settings: Members = {};
    for (const name of names) {
      settings[name] = readAt(name, fields[name] as Schema<unknown>, member(value, name));
    }
    return settings as { [Name in keyof Fields]: Infer<Fields[Name]> };
  };
  return new Schema(read, {
    type: "object",
    properties: Object.fromEntries(named.map(([name, field]) => [name, field.json])),
    required: named.filter(([, field]) => field.isRequired).map(([name]) => name),
    additionalProperties: false,
  });
}
