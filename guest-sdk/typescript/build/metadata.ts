// Checks a policy's options, and writes them as the module's `tollgate.metadata` section.

import type { Admitting, Rule } from "../src/policy";
import { CONTAINER_LISTS } from "../src/workload";
import { BuildError } from "./error";
import type { Project } from "./project";

export const INTERFACES = { validate: "validator", mutate: "mutator", convert: "converter" };

const TEMPLATES = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
const CONTAINERS = TEMPLATES.flatMap((at) => CONTAINER_LISTS.map((list) => `${at}/spec/${list}`));
const ADMITTING_OPTIONS = ["rules", "workloads", "reads", "readsPod", "readsContainers"];

/** What an in-place resize of a Pod can change. */
const RESIZED =
  /^\/spec(\/resources(\/.*)?|\/(containers|initContainers)(\/(resources|resizePolicy)(\/.*)?)?)?$/;

/** What runtime/exports.ts says of the policy. */
export interface Description extends Omit<Admitting<unknown>, "settings" | "check"> {
  phase: keyof typeof INTERFACES;
  /** The names of all the definition's members. */
  options: string[];
  settingsSchema?: object;
}

export function metadata(project: Omit<Project, "folder" | "entry">, policy: Description): object {
  checkOptions(policy);
  const reads = pointers(policy);
  const rules = [...(policy.workloads ? workloadRules(reads) : []), ...(policy.rules ?? [])];
  return {
    metadataVersion: 1,
    name: project.name,
    version: project.version,
    description: project.description,
    rules: rules.length === 0 ? undefined : rules.map(asWebhookRule),
    settingsSchema: policy.settingsSchema,
    reads,
  };
}

function checkOptions({ phase, options }: Description): void {
  const known = [phase, "settings", "check", ...(phase === "convert" ? [] : ADMITTING_OPTIONS)];
  const unknown = options.find((option) => !known.includes(option));
  if (unknown !== undefined) {
    throw new BuildError(
      `a ${INTERFACES[phase]} has no option \`${unknown}\`; it has ${known.join(", ")}`,
    );
  }
}

/** Each from the root of the object. Undefined if the policy is sent the whole object. */
function pointers({ reads, readsPod, readsContainers }: Description): string[] | undefined {
  if (!reads && !readsPod && !readsContainers) return undefined;
  const under = (roots: string[], written: string[] = []) =>
    written.map(checkPointer).flatMap((pointer) => roots.map((root) => root + pointer));
  return [
    ...under([""], reads),
    ...under(TEMPLATES, readsPod),
    ...under(CONTAINERS, readsContainers),
  ];
}

function checkPointer(pointer: string): string {
  const refuse = (fix: string) => new BuildError(`reads ${JSON.stringify(pointer)}: ${fix}`);
  if (!pointer.startsWith("/") || pointer.endsWith("/")) {
    throw refuse('expected a JSON Pointer, such as "/metadata/labels"');
  }
  if (/~(?![01])/.test(pointer)) {
    throw refuse("in a JSON Pointer, `~` is written `~0` and `/` is written `~1`");
  }
  // Such a pointer would select nothing, and the policy would then see the field as absent.
  if (/\/(\*|\d+)(\/|$)/.test(pointer)) {
    throw refuse("leave out the index: a pointer reaches into every item of a list");
  }
  return pointer;
}

function workloadRules(reads: string[] | undefined): Rule[] {
  const rule = (group: string, resources: string[]): Rule => ({
    groups: [group],
    versions: ["v1"],
    resources,
    operations: ["CREATE", "UPDATE"],
  });
  const seesResize = reads?.some((pointer) => RESIZED.test(pointer)) ?? true;
  const resize = seesResize ? ["pods/resize"] : [];
  return [
    rule("", ["pods", "pods/ephemeralcontainers", ...resize, "replicationcontrollers"]),
    rule("apps", ["daemonsets", "deployments", "replicasets", "statefulsets"]),
    rule("batch", ["cronjobs", "jobs"]),
  ];
}

function asWebhookRule({ groups, versions, resources, operations, scope }: Rule): object {
  for (const [name, list] of Object.entries({ groups, versions, resources, operations })) {
    if (!Array.isArray(list) || list.length === 0) {
      throw new BuildError(`each rule needs \`${name}: [...]\`, not empty`);
    }
  }
  return { apiGroups: groups, apiVersions: versions, resources, operations, scope };
}
