// The bundler drops types unread, and a misspelt field would then read as absent and allow.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BuildError } from "./error";
import type { Project } from "./project";

/** Runs the project's own compiler, if it has a tsconfig.json. */
export function checkTypes({ folder }: Project): void {
  const configuration = join(folder, "tsconfig.json");
  if (!existsSync(configuration)) return;
  const { status } = spawnSync(process.execPath, [findCompiler(configuration), "--noEmit"], {
    cwd: folder,
    stdio: ["ignore", process.stderr, "inherit"],
  });
  if (status !== 0) throw new BuildError("the types do not check");
}

function findCompiler(configuration: string): string {
  const require = createRequire(configuration);
  try {
    const manifest = require.resolve("typescript/package.json");
    return join(dirname(manifest), require(manifest).bin.tsc);
  } catch {
    throw new BuildError("tsconfig.json needs a compiler; run `npm install --save-dev typescript`");
  }
}
