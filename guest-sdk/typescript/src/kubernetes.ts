// Types for what the API server sends. `kubernetes-models` has those of every other built-in kind.

import type { IPodTemplateSpec } from "kubernetes-models/v1/PodTemplateSpec";

export type { IDeployment as Deployment } from "kubernetes-models/apps/v1/Deployment";
export type { IIngress as Ingress } from "kubernetes-models/networking.k8s.io/v1/Ingress";
export type { IConfigMap as ConfigMap } from "kubernetes-models/v1/ConfigMap";
export type { IContainer as Container } from "kubernetes-models/v1/Container";
export type { INamespace as Namespace } from "kubernetes-models/v1/Namespace";
export type { IPod as Pod } from "kubernetes-models/v1/Pod";
export type { IService as Service } from "kubernetes-models/v1/Service";

export type PodTemplate = IPodTemplateSpec;
export type ObjectMeta = NonNullable<PodTemplate["metadata"]>;

/** What every object has. Extend it to describe a custom resource. */
export interface KubernetesObject {
  apiVersion: string;
  kind: string;
  metadata?: ObjectMeta;
}

export type Operation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";

/** An AdmissionRequest without its objects. Text that the API server left out is empty. */
export interface Envelope {
  uid: string;
  kind: { group: string; version: string; kind: string };
  resource: { group: string; version: string; resource: string };
  subResource: string;
  /** Empty in the mutating phase for an object with only `generateName`. */
  name: string;
  /** Use this and not the object's, which may be absent. */
  namespace: string;
  operation: Operation;
  userInfo: UserInfo;
  dryRun: boolean;
  /** CreateOptions, UpdateOptions or DeleteOptions. */
  options: Record<string, unknown>;
}

export interface UserInfo {
  username: string;
  uid: string;
  groups: string[];
  extra: Record<string, string[]>;
}
