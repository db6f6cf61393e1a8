// A policy's definition, which is the default export of its entry file.

import type { KubernetesObject, Operation } from "./kubernetes";
import type { MutableRequest, Request } from "./request";
import type { StandardSchema } from "./settings";
import type { Verdict } from "./verdict";

/** A default rule, for a Policy that names none. */
export interface Rule {
  groups: string[];
  versions: string[];
  resources: string[];
  operations: Operation[];
  scope?: "Namespaced" | "Cluster";
}

interface Configurable<Settings> {
  /** Made with `schema`, or by any library that has Standard Schema. Without it, none are taken. */
  settings?: StandardSchema<Settings>;
  /** Refuses the settings by throwing. */
  check?(settings: Settings): void | Promise<void>;
}

export interface Admitting<Settings> extends Configurable<Settings> {
  rules?: Rule[];
  /** Default rules for CREATE and UPDATE of every workload. */
  workloads?: boolean;
  /** JSON Pointers, without list indices, to all that the policy reads. The rest reads as absent. */
  reads?: string[];
  /** As `reads`, from any pod template. */
  readsPod?: string[];
  /** As `reads`, from any container. */
  readsContainers?: string[];
}

type Decided = Verdict | Promise<Verdict>;
type Converted = object | undefined | Promise<object | undefined>;

export interface Validator<Settings, Subject, Result = Decided> extends Admitting<Settings> {
  validate(request: Request<Subject>, settings: Settings): Result;
}

export interface Mutator<Settings, Subject, Result = Decided> extends Admitting<Settings> {
  /** Edits the request's object in place. */
  mutate(request: MutableRequest<Subject>, settings: Settings): Result;
}

export interface Converter<Settings, Subject, Result = Converted> extends Configurable<Settings> {
  /** Returns the object with its new `apiVersion`, or undefined if it is of another kind. */
  convert(object: Subject, desiredApiVersion: string, settings: Settings): Result;
}

export type Definition = Partial<
  Validator<unknown, unknown> & Mutator<unknown, unknown> & Converter<unknown, unknown>
>;

/** Checks a definition's types, and returns it. */
export function policy<Result extends Decided, Settings = void, Subject = KubernetesObject>(
  definition: Validator<Settings, Subject, Result>,
): Validator<Settings, Subject, Result>;
export function policy<Result extends Decided, Settings = void, Subject = KubernetesObject>(
  definition: Mutator<Settings, Subject, Result>,
): Mutator<Settings, Subject, Result>;
export function policy<Result extends Converted, Settings = void, Subject = KubernetesObject>(
  definition: Converter<Settings, Subject, Result>,
): Converter<Settings, Subject, Result>;
export function policy(definition: object): object {
  return definition;
}
