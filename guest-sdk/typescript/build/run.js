// `tollgate build` runs this. Node 20 cannot run TypeScript by itself.

import { register } from "tsx/esm/api";

register({ tsconfig: false });
await import("./main.ts");
