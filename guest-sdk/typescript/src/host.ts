// Stands for the host and the engine in a native test. A build puts runtime/host.ts in this file's place.

import { isMembers, member, parse, stringify } from "./json";
import type { KubernetesObject } from "./kubernetes";

/** A `check` of the WIT's `registry` interface. */
export interface RegistryCheck {
  image: string;
  signatureRepository?: string | undefined;
  trust: unknown;
  fresh?: boolean | undefined;
}

/** A request to a service. */
export interface HttpCall {
  /** With no userinfo, dot segment or fragment. */
  url: string;
  /** GET by default. */
  method?: "GET" | "POST" | undefined;
  /** Tollgate adds no credentials and no Content-Type. */
  headers?: Record<string, string> | undefined;
  /** Up to 4 MiB. */
  body?: string | undefined;
  /** PEM certificates to trust in place of the system's. */
  caBundle?: string | undefined;
  /** 10,000 by default, and at most 25,000. */
  timeoutMs?: number | undefined;
}

export interface HttpResponse {
  status: number;
  /** Pairs of a name in lower case and a value. */
  headers: [string, string][];
  body: string;
}

let context: string[] = [];

/** Sets the objects that look-ups find. */
export function setContext<T extends KubernetesObject>(objects: readonly T[]): void {
  const key = ({ metadata }: T) => `${metadata?.namespace ?? ""}\0${metadata?.name}`;
  const ordered = [...objects].sort((left, right) => (key(left) < key(right) ? -1 : 1));
  context = ordered.map((object) => stringify(object));
}

export function lookupList(apiVersion: string, kind: string, namespace?: string): unknown[] {
  return context
    .map((json) => parse(json) as KubernetesObject)
    .filter((object) => object.apiVersion === apiVersion && object.kind === kind)
    .filter((object) => namespace === undefined || object.metadata?.namespace === namespace);
}

export function lookupGet(
  apiVersion: string,
  kind: string,
  namespace: string | undefined,
  name: string,
): unknown {
  return (lookupList(apiVersion, kind) as KubernetesObject[]).find(
    ({ metadata }) => metadata?.namespace === namespace && metadata?.name === name,
  );
}

export function indexFind(
  apiVersion: string,
  kind: string,
  pointer: string,
  value: string,
): unknown[] {
  const keys = pointer.split("/").slice(1);
  const unescaped = keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return lookupList(apiVersion, kind).filter((object) => holds(object, unescaped, value));
}

function holds(json: unknown, keys: string[], value: string): boolean {
  if (Array.isArray(json)) return json.some((item) => holds(item, keys, value));
  const [key, ...rest] = keys;
  if (key !== undefined) return isMembers(json) && holds(member(json, key), rest, value);
  return json !== undefined && typeof json !== "object" && String(json) === value;
}

/** A shortcut for an interpreter, which may miss that two values are the same. Node needs none. */
export function isSurelySame(_left: unknown, _right: unknown): boolean {
  return false;
}

export function minorVersion(): number | undefined {
  return undefined;
}

export function authorizerCheck(_spec: unknown): unknown {
  throw new Error("a native test has no authorizer; give the answer in a PolicyTest's context");
}

function noRegistry(): never {
  throw new Error("a native test has no registry; give an ImageFixture in a PolicyTest");
}

export const registryDigests: (images: readonly string[]) => (string | undefined)[] = noRegistry;
export const registryManifest: (image: string) => unknown = noRegistry;
export const registryConfig: (image: string, platform: string) => unknown = noRegistry;
export const registryVerify: (checks: readonly RegistryCheck[]) => unknown[] = noRegistry;

/** A string says why no response came. */
export function httpSend(_call: HttpCall): HttpResponse | string {
  throw new Error("a native test has no network; give an HttpFixture in a PolicyTest");
}
