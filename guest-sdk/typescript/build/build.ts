// Bundles a policy, runs its top level in QuickJS, and writes the engine with that state as a module.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { bundle } from "./bundle";
import { assembleGlue } from "./glue";
import { link } from "./link";
import { INTERFACES, metadata } from "./metadata";
import { readProject } from "./project";
import { snapshot } from "./snapshot";
import { checkTypes } from "./types";
import { customSection } from "./wasm/encode";
import { parseModule } from "./wasm/parse";

export async function build(folder: string): Promise<Uint8Array> {
  const project = readProject(folder);
  checkTypes(project);
  const script = await bundle(project);
  const enginePath = createRequire(import.meta.url).resolve("quickjs-wasi/quickjs.wasm");
  const engine = parseModule(readFileSync(enginePath));
  const glue = parseModule(await assembleGlue(script.code));

  const { state, description } = snapshot(link(engine, glue), script);
  const section = JSON.stringify(metadata(project, description));
  const exports = [
    "memory",
    "cabi_realloc",
    "tollgate:policy/settings@1.0.0#configure",
    `tollgate:policy/${INTERFACES[description.phase]}@1.0.0#${description.phase}`,
  ];
  const { wasm } = link(engine, glue, { state, exports });
  return Buffer.concat([wasm, customSection("tollgate.metadata", Buffer.from(section))]);
}
