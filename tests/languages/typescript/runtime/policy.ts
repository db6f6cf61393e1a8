// Tries what only the real engine can show. The object's `spec.action` names a function, whose
// result is the denial's message.

import semver from "semver";
import {
  allow,
  cluster,
  deny,
  type KubernetesObject,
  type MutableRequest,
  policy,
  registry,
} from "tollgate-sdk";
import { parse } from "yaml";
import { z } from "zod";

interface Probe extends KubernetesObject {
  spec: { action: string; text: string; nested?: unknown[] };
}

const settings = z.strictObject({ range: z.string() });

function recurse(depth: number): number {
  return recurse(depth + 1) + 1;
}

function hoard(): never {
  const kept = [];
  for (;;) kept.push(new Uint8Array(4096));
}

async function failLater(): Promise<void> {
  await Promise.resolve();
  throw new Error("nobody waited for this");
}

function act({ action, text }: Probe["spec"], range: string): unknown {
  switch (action) {
    case "packages":
      return semver.satisfies(parse(text).version, range);
    case "url":
      return new URL(text).href;
    case "text":
      return new TextDecoder().decode(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)));
    case "halve":
      return text.slice(0, 1);
    case "registry":
      return readImage(text);
    case "version":
      return cluster.minorVersion();
    case "await":
      return Promise.resolve(text).then((given) => `${given}, later`);
    case "recurse":
      return recurse(0);
    case "recurse-in-engine":
      return JSON.parse("[".repeat(1 << 20));
    case "backtrack":
      return /^(a+)+$/.test(`${"a".repeat(64)}!`);
    case "hoard":
      return hoard();
    case "forget":
      return void failLater();
    case "fetch":
      return fetch(text);
    case "misparse":
      return new semver.SemVer(text);
    default:
      throw new Error(`no action ${action}`);
  }
}

function readImage(image: string): string {
  const [evidence, absent] = registry.verify([
    { image, trust: { keyless: true }, fresh: true },
    { image: `${image}-absent`, trust: { keyless: true } },
  ]);
  return [
    registry.manifest(image)?.manifest.schemaVersion,
    registry.config(image, "linux/amd64")?.config.config?.User,
    evidence?.signatures.map(({ key, identity }) => `${key} ${identity?.subject}`),
    String(absent),
  ].join(" ");
}

export default policy({
  rules: [
    { groups: ["example.com"], versions: ["v1"], resources: ["probes"], operations: ["CREATE"] },
  ],
  settings,
  check({ range }) {
    if (semver.validRange(range) === null) throw new Error("range: not a range of versions");
  },

  async mutate(request: MutableRequest<Probe>, { range }) {
    const { spec } = request.object as Probe;
    if (spec.action !== "edit-deeply") return deny(`<${await act(spec, range)}>`);
    let innermost = spec.nested ?? [];
    while (Array.isArray(innermost[0])) innermost = innermost[0];
    innermost.push(2n ** 63n - 1n);
    return allow();
  },
});
