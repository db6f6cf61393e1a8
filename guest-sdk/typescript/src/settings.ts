// Reads settings through the Standard Schema interface, which `schema`, Zod and Valibot all have.

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Outcome<T> =
  { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

export interface StandardSchema<T> {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => Outcome<T> | Promise<Outcome<T>>;
    readonly types?: { readonly input: unknown; readonly output: T } | undefined;
    readonly jsonSchema?: {
      readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown>;
    };
  };
}

/** Throws an error that names each field at fault. Without a schema, no setting is known. */
export function readSettings<T>(schema: StandardSchema<T> | undefined, json: unknown): T {
  if (schema === undefined) {
    const [unknown] = Object.keys(json as object);
    if (unknown !== undefined) throw new Error(`${unknown}: this policy takes no settings`);
    return undefined as T;
  }
  const outcome = schema["~standard"].validate(json);
  if (outcome instanceof Promise) {
    throw new Error("the schema of the settings is asynchronous; move that part to `check`");
  }
  if (outcome.issues) throw new Error(outcome.issues.map(describe).join("; "));
  return outcome.value;
}

function describe({ message, path = [] }: Issue): string {
  let field = "";
  for (const segment of path) {
    const key = typeof segment === "object" ? segment.key : segment;
    if (typeof key === "number") field += `[${key}]`;
    else field += field === "" ? String(key) : `.${String(key)}`;
  }
  return field === "" ? message : `${field}: ${message}`;
}
