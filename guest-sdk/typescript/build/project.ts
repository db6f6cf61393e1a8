// Reads a policy's package.json.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { BuildError } from "./error";

const DEFAULT_ENTRY = "src/policy.ts";

export interface Project {
  folder: string;
  /** The file whose default export is the policy. */
  entry: string;
  name?: string;
  version?: string;
  description?: string;
}

export function readProject(given: string): Project {
  const folder = realpathSync(given);
  const manifest = readFileSync(join(folder, "package.json"), "utf8");
  const { name, version, description, main = DEFAULT_ENTRY } = JSON.parse(manifest);
  const entry = join(folder, main);
  if (!existsSync(entry)) {
    throw new BuildError(
      `${entry} does not exist; name the policy's file as "main" in package.json`,
    );
  }
  return { folder, entry, name, version, description };
}
