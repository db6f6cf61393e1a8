// Bundles a policy with its packages and the runtime, as one script with a source map.

import { isBuiltin } from "node:module";
import { join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { decode } from "@jridgewell/sourcemap-codec";
import * as esbuild from "esbuild";
import { BUNDLE, HIDDEN, type SourceMap } from "../runtime/source-map";
import { BuildError } from "./error";
import type { Project } from "./project";

const SDK = fileURLToPath(new URL("..", import.meta.url));
const ENTRY = "tollgate-entry.js";
const NAMES_URL = /\bURL(SearchParams)?\b/;

export interface Script {
  code: string;
  sourceMap: SourceMap;
}

export async function bundle(project: Project): Promise<Script> {
  const script = await bundleWith(project, ["install.ts"], "report");
  // The text is searched, since a package may reach a global as `self.URL` or `root.URL`.
  if (!NAMES_URL.test(script.code)) return script;
  return bundleWith(project, ["install.ts", "url.ts"], "ignore");
}

async function bundleWith(
  project: Project,
  globals: string[],
  warnings: "report" | "ignore",
): Promise<Script> {
  const quoted = (...parts: string[]) => JSON.stringify(join(...parts));
  const contents = [
    ...globals.map((file) => `import ${quoted(SDK, "runtime/globals", file)};`),
    `import { exportPolicy } from ${quoted(SDK, "runtime/exports.ts")};`,
    `import * as entry from ${quoted(project.entry)};`,
    "exportPolicy({ ...entry }.default);",
  ].join("\n");
  try {
    const result = await esbuild.build({
      stdin: { contents, resolveDir: project.folder, sourcefile: ENTRY },
      absWorkingDir: project.folder,
      outfile: BUNDLE,
      write: false,
      bundle: true,
      format: "iife",
      // A package's build for browsers is the one that does without Node's modules.
      platform: "browser",
      define: { "process.env.NODE_ENV": '"production"' },
      target: "es2023",
      // The bundler renames functions whose names clash, and a stack should show the author's.
      keepNames: true,
      sourcemap: "external",
      sourcesContent: false,
      legalComments: "none",
      logLevel: "silent",
      plugins: [sdkPlugin],
    });
    if (warnings === "report") process.stderr.write(await format(result.warnings, "warning"));
    const text = (suffix: string) =>
      result.outputFiles.find(({ path }) => path.endsWith(suffix))?.text ?? "";
    return { code: text(".js"), sourceMap: readSourceMap(text(".map"), project) };
  } catch (error) {
    const { errors } = error as Partial<esbuild.BuildFailure>;
    throw errors ? new BuildError((await format(errors, "error")).trimEnd()) : error;
  }
}

async function format(messages: esbuild.Message[], kind: "error" | "warning"): Promise<string> {
  return (await esbuild.formatMessages(messages, { kind })).join("");
}

const sdkPlugin: esbuild.Plugin = {
  name: "tollgate",
  setup(build) {
    // A package may bring a copy of the SDK, but the runtime knows only its own verdicts.
    build.onResolve({ filter: /^tollgate-sdk$/ }, () => ({
      path: join(SDK, "src/index.ts"),
      sideEffects: false,
    }));
    build.onResolve({ filter: /^\.\.?\/host$/ }, ({ resolveDir, path }) =>
      join(resolveDir, path) === join(SDK, "src/host")
        ? { path: join(SDK, "runtime/host.ts"), sideEffects: false }
        : undefined,
    );
    build.onResolve({ filter: /^[a-z]/ }, async ({ path, pluginData, ...from }) => {
      if (!isBuiltin(path) || pluginData === sdkPlugin) return undefined;
      // A package of the same name, or a package's "browser" field, may stand in for it.
      const { kind, importer, resolveDir } = from;
      const found = await build.resolve(path, {
        kind,
        importer,
        resolveDir,
        pluginData: sdkPlugin,
      });
      if (found.errors.length === 0 || kind === "require-call") return undefined;
      const text = `a policy has none of Node's modules, such as "${path}"; use a package that runs in browsers`;
      return { errors: [{ text }] };
    });
  },
};

/** Keeps the places where the file or the line changes. */
function readSourceMap(json: string, project: Project): SourceMap {
  const { sources, mappings }: { sources: string[]; mappings: string } = JSON.parse(json);
  const isOwn = (source: string) =>
    source === ENTRY ||
    ["src", "runtime"].some((part) => resolve(project.folder, source).startsWith(SDK + part + sep));
  const isHidden = sources.map(isOwn);
  const rows: number[] = [];
  for (const [bundleLine, segments] of decode(mappings).entries()) {
    for (const [bundleColumn, source, sourceLine] of segments) {
      const file = source === undefined || isHidden[source] ? HIDDEN : source;
      const line = file === HIDDEN ? 0 : (sourceLine ?? 0) + 1;
      if (file !== rows.at(-2) || line !== rows.at(-1)) {
        rows.push(bundleLine + 1, bundleColumn + 1, file, line);
      }
    }
  }
  // Where a package is installed says nothing about it.
  const files = sources.map((source) => source.replace(/^.*\/(?=node_modules\/)/, ""));
  return { files, rows: Int32Array.from(rows) };
}
