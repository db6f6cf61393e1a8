// Calls a policy from a native test.

import { parse, stringify } from "./json";
import type { Envelope, KubernetesObject, Pod } from "./kubernetes";
import { MutableRequest } from "./request";
import { readSettings, type StandardSchema } from "./settings";

export { setContext } from "./host";

/** Fields of the AdmissionRequest. Its kind, name and namespace otherwise come from the object. */
export type Fields = Partial<Omit<Envelope, "userInfo">> & {
  userInfo?: Partial<Envelope["userInfo"]>;
};

export function create<T extends KubernetesObject>(object: T, fields?: Fields): MutableRequest<T> {
  return request(object, undefined, { operation: "CREATE", ...fields });
}

export function update<T extends KubernetesObject>(
  oldObject: T,
  object: T,
  fields?: Fields,
): MutableRequest<T> {
  return request(object, oldObject, { operation: "UPDATE", ...fields });
}

function remove<T extends KubernetesObject>(oldObject: T, fields?: Fields): MutableRequest<T> {
  return request(undefined, oldObject, { operation: "DELETE", ...fields });
}

export { remove as delete };

/** A CONNECT, whose object is options such as PodExecOptions. */
export function connect<T extends KubernetesObject>(
  options: T,
  fields?: Fields,
): MutableRequest<T> {
  return request(options, undefined, { operation: "CONNECT", ...fields });
}

/** A Pod named `test` with this spec. */
export function pod(spec: NonNullable<Pod["spec"]>): Pod {
  return { apiVersion: "v1", kind: "Pod", metadata: { name: "test" }, spec };
}

/** Reads settings as loading the policy does, short of calling its `check`. */
export function settings<T>(policy: { settings?: StandardSchema<T> }, written: object = {}): T {
  return readSettings(policy.settings, parse(stringify(written)));
}

function request<T extends KubernetesObject>(
  object: T | undefined,
  oldObject: T | undefined,
  fields: Fields,
): MutableRequest<T> {
  const { apiVersion, kind, metadata } = (object ?? oldObject) as T;
  const [version, group = ""] = apiVersion.split("/").reverse();
  const envelope = {
    kind: { group, version, kind },
    name: metadata?.name,
    namespace: metadata?.namespace,
    ...fields,
  };
  return new MutableRequest(
    asJson(envelope),
    object && asJson(object),
    oldObject && asJson(oldObject),
    "whole",
  );
}

function asJson(value: object): () => unknown {
  const text = stringify(value);
  return () => parse(text);
}
