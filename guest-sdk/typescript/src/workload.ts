// Where each kind of workload keeps its pod template.

import type { KubernetesObject, PodTemplate } from "./kubernetes";

export type Shape = "Pod" | "Controller" | "Job" | "CronJob";
export type ContainerList = (typeof CONTAINER_LISTS)[number];

export const CONTAINER_LISTS = ["containers", "initContainers", "ephemeralContainers"] as const;

/** The start of a field's path, in each shape of workload. */
export const TEMPLATE_PATHS: Record<Shape, string> = {
  Pod: "",
  Controller: "spec.template.",
  Job: "spec.template.",
  CronJob: "spec.jobTemplate.spec.template.",
};

interface Workload {
  spec?: { template?: PodTemplate; jobTemplate?: { spec?: { template?: PodTemplate } } };
}

/** A place in a workload, for messages. */
export class Location {
  constructor(
    private readonly shape: Shape,
    private readonly list?: ContainerList,
    private readonly index?: number,
  ) {}

  /** The path of a field here: `spec.template.spec.containers[0].image` for `image`. */
  field(name: string): string {
    const container = this.list === undefined ? "" : `spec.${this.list}[${this.index}].`;
    return TEMPLATE_PATHS[this.shape] + container + name;
  }
}

/** Undefined for an object that is no workload. */
export function shapeOf(object: unknown): Shape | undefined {
  if (typeof object !== "object" || object === null) return undefined;
  const { apiVersion, kind } = object as KubernetesObject;
  if (typeof apiVersion !== "string") return undefined;
  switch (kind) {
    case "Pod":
      return apiVersion.includes("/") ? undefined : "Pod";
    case "ReplicationController":
      return apiVersion.includes("/") ? undefined : "Controller";
    case "Deployment":
    case "ReplicaSet":
    case "StatefulSet":
    case "DaemonSet":
      return apiVersion.startsWith("apps/") ? "Controller" : undefined;
    case "Job":
    case "CronJob":
      return apiVersion.startsWith("batch/") ? kind : undefined;
    default:
      return undefined;
  }
}

export function templateOf(object: unknown, shape: Shape): PodTemplate | undefined {
  if (shape === "Pod") return object as PodTemplate;
  const { spec } = object as Workload;
  return (shape === "CronJob" ? spec?.jobTemplate?.spec?.template : spec?.template) ?? undefined;
}

/** Whether a kubelet made the Pod from a file, so that the pod that really runs cannot change. */
export function isMirror({ metadata }: PodTemplate): boolean {
  return typeof metadata?.annotations?.["kubernetes.io/config.mirror"] === "string";
}

export function hasController({ metadata }: KubernetesObject): boolean {
  const owners = metadata?.ownerReferences;
  return Array.isArray(owners) && owners.some((owner) => owner?.controller === true);
}
