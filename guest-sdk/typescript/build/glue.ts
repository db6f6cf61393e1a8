// Assembles runtime/glue.wat, with a method for each of the host's functions that a bundle names.

import { readFileSync } from "node:fs";
import loadWabt from "wabt";
import { HOST_FUNCTIONS } from "../runtime/host-functions";

export async function assembleGlue(code: string): Promise<Uint8Array> {
  const imports: string[] = [];
  const methods: string[] = [];
  for (const [name, count] of Object.entries(HOST_FUNCTIONS)) {
    if (!code.includes(name)) continue;
    const [module, field] = name.split("#");
    const indices = Array.from({ length: count }, (_, index) => index);
    const types = indices.map(() => "i32");
    const values = indices.map((index) => `(call $argument (local.get 3) (i32.const ${index}))`);
    imports.push(`(import "${module}" "${field}" (func $${name} (param ${types.join(" ")})))`);
    methods.push(
      `(func (export "js:${name}") (param i32 i64 i32 i32) (result i64)
        (call $${name} ${values.join(" ")})
        (call $undefined))`,
    );
  }
  const text = readFileSync(new URL("../runtime/glue.wat", import.meta.url), "utf8")
    .replace(";; HOST_IMPORTS", () => imports.join("\n"))
    .replace(";; HOST_METHODS", () => methods.join("\n"));
  const wabt = await loadWabt();
  return wabt.parseWat("glue.wat", text).toBinary({}).buffer;
}
