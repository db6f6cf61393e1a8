// What a build refuses, and what it writes. The tests of the binary run the modules.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { build } from "../build/build";
import { type Description, metadata } from "../build/metadata";

const IMPORTS = 'import { allow, lookup, policy } from "tollgate-sdk";';
const ALLOW_ALL = "export default policy({ validate: allow });";

/** The source begins on line 2. */
async function buildOf(source: string, others: Record<string, string> = {}): Promise<Uint8Array> {
  const folder = mkdtempSync(join(tmpdir(), "tollgate-"));
  const files = {
    "package.json": '{"name": "p"}',
    "src/policy.ts": `${IMPORTS}\n${source}`,
    ...others,
  };
  try {
    for (const [file, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, file)), { recursive: true });
      writeFileSync(join(folder, file), text);
    }
    return await build(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function importsOf(wasm: Uint8Array): string {
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(Buffer.from(wasm)));
  return imports.map(({ module }) => module).join();
}

test("a module imports no capability that it does not use", async () => {
  const source = 'export default policy({ validate: () => lookup.list("v1", "Pod") && allow() });';
  const imports = importsOf(await buildOf(source));
  assert.match(imports, /policy\/lookup/);
  assert.doesNotMatch(imports, /authorizer|registry/);
});

test("the top level may not keep what must be fresh", async () => {
  for (const [expression, message] of [
    ["new Date()", /cannot have the time.*\n.*src\/policy.ts:2/],
    ["Math.random()", /cannot have a random number.*\n.*src\/policy.ts:2/],
    ["crypto.randomUUID()", /use crypto inside the policy\n.*src\/policy.ts:2/],
    ['lookup.list("v1", "Pod")', /cannot have the host's answer.*\n.*src\/policy.ts:2/],
  ] as const) {
    await assert.rejects(buildOf(`globalThis.kept = ${expression};\n${ALLOW_ALL}`), message);
  }
});

test("a package may read the clock as it loads, but not for the author's top level", async () => {
  const packages = {
    "node_modules/old/index.js": "exports.id = Date.now() + Math.random() + typeof require;",
    "node_modules/new/index.js": "globalThis.id = Date.now(); export const now = () => Date.now();",
  };
  const imports = 'import old from "old"; globalThis.old = old; import { now } from "new";';
  await buildOf(`${imports}\n${ALLOW_ALL}`, packages);
  await assert.rejects(buildOf(`${imports}\nnow();\n${ALLOW_ALL}`, packages), /policy.ts:3/);
});

test("a build gives the same module in any folder", async () => {
  assert.ok(Buffer.from(await buildOf(ALLOW_ALL)).equals(await buildOf(ALLOW_ALL)));
});

test("a project that cannot work is refused with the reason", async () => {
  for (const [source, message] of [
    ["export const unused = policy({ validate: allow });", /default export must be a policy/],
    [`import "node:fs";\n${ALLOW_ALL}`, /none of Node's modules, such as "node:fs"/],
    [`Buffer.from("");\n${ALLOW_ALL}`, /Buffer is not defined\n.*src\/policy.ts:2/],
    ["export default policy({ validate: allow", /src\/policy.ts:2/],
  ] as const) {
    await assert.rejects(buildOf(source), message);
  }
});

test("options are checked", () => {
  const validator: Description = { phase: "validate", options: [] };
  for (const [options, message] of [
    [{ reads: ["spec"] }, /expected a JSON Pointer/],
    [{ readsPod: ["/spec/volumes/0/name"] }, /leave out the index/],
    [{ readsContainers: ["/a~b"] }, /`~` is written `~0`/],
    [{ options: ["readsContainer"] }, /no option `readsContainer`/],
    [{ phase: "convert", options: ["rules"] }, /a converter has no option `rules`/],
    [{ rules: [{ groups: [], versions: [], resources: [], operations: [] }] }, /`groups: \[/],
  ] satisfies [Partial<Description>, RegExp][]) {
    assert.throws(() => metadata({}, { ...validator, ...options }), message);
  }
});

test("workloads include a resize only if the policy could see it", () => {
  const seesResize = (options: Partial<Description>) =>
    JSON.stringify(
      metadata({}, { phase: "validate", options: [], workloads: true, ...options }),
    ).includes("pods/resize");
  assert.ok(seesResize({}));
  assert.ok(seesResize({ readsContainers: ["/resources/limits"] }));
  assert.ok(seesResize({ readsPod: ["/spec"] }));
  assert.ok(!seesResize({ readsContainers: ["/image"], readsPod: ["/spec/resourceClaims"] }));
});
