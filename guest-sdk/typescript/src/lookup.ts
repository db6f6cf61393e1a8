// Reads other objects in the cluster.
//
// A kind must be in the Policy's `spec.lookups`. Asking for any other, or while its cache is
// unavailable, ends the evaluation as a fault. A native test finds what `testing.setContext` set.

import { indexFind, lookupGet, lookupList } from "./host";
import type { KubernetesObject } from "./kubernetes";

/** One object. A cluster-scoped one has no namespace. */
export function get<T = KubernetesObject>(
  apiVersion: string,
  kind: string,
  namespace: string | undefined,
  name: string,
): T | undefined {
  return lookupGet(apiVersion, kind, namespace, name) as T | undefined;
}

/** The objects in one namespace or all, ordered by namespace and name. */
export function list<T = KubernetesObject>(
  apiVersion: string,
  kind: string,
  namespace?: string,
): T[] {
  return lookupList(apiVersion, kind, namespace) as T[];
}

/**
 * The objects that have `value` at `pointer`, ordered by namespace and name. Unlike {@link list},
 * it costs the same however many objects there are.
 *
 * `pointer` is a JSON Pointer without list indices, such as `/spec/rules/host`. A number or a
 * boolean is found by its JSON text.
 */
export function find<T = KubernetesObject>(
  apiVersion: string,
  kind: string,
  pointer: string,
  value: string,
): T[] {
  return indexFind(apiVersion, kind, pointer, value) as T[];
}
