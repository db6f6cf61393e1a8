// Builds the policy in the current folder. It writes a core module to standard output, which
// `tollgate build` wraps as a component.

import { build } from "./build";
import { BuildError } from "./error";

try {
  process.stdout.write(await build("."));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
