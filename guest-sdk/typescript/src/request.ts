// The request that a policy judges.

import { isSurelySame } from "./host";
import { equal, type Json } from "./json";
import type { Container, Envelope, KubernetesObject, PodTemplate } from "./kubernetes";
import { Draft, type Extent } from "./patch/draft";
import { ALLOWED, Verdict } from "./verdict";
import {
  CONTAINER_LISTS,
  type ContainerList,
  hasController,
  isMirror,
  Location,
  shapeOf,
  templateOf,
} from "./workload";

export interface LocatedPod<P> {
  pod: P;
  location: Location;
}

export interface LocatedContainer<C> {
  container: C;
  location: Location;
}

/**
 * An admission request. Nothing is parsed until it is asked for. `Subject` is the author's word
 * for the object's type, and is not checked.
 */
export class Request<Subject = KubernetesObject> {
  private parsedEnvelope: Envelope | undefined;
  private parsedObject: Subject | undefined;
  private parsedOldObject: Subject | undefined;

  constructor(
    private readonly envelopeJson: Json,
    protected readonly objectJson: Json | undefined,
    private readonly oldObjectJson: Json | undefined,
  ) {}

  /** The operation, namespace, user and so on. */
  get envelope(): Envelope {
    this.parsedEnvelope ??= withDefaults(this.envelopeJson() as Partial<Envelope>);
    return this.parsedEnvelope;
  }

  /** The request's namespace, which the object itself may lack. Empty where it has none. */
  get namespace(): string {
    return this.envelope.namespace;
  }

  /** Undefined on DELETE. */
  get object(): Subject | undefined {
    this.parsedObject ??= this.objectJson?.() as Subject | undefined;
    return this.parsedObject;
  }

  /** The stored object. Undefined on CREATE and CONNECT. */
  get oldObject(): Subject | undefined {
    this.parsedOldObject ??= this.oldObjectJson?.() as Subject | undefined;
    return this.parsedOldObject;
  }

  /** The pod template of a workload. A Pod is its own template. */
  pod<P = PodTemplate>(): LocatedPod<P> | undefined {
    return locatePod(this.object);
  }

  /** The pod template of the stored object. */
  oldPod<P = PodTemplate>(): LocatedPod<P> | undefined {
    return locatePod(this.oldObject);
  }

  /** Every regular, init and ephemeral container. */
  containers<C = Container>(): LocatedContainer<C>[] {
    const all: LocatedContainer<C>[] = [];
    const object = this.object;
    const shape = shapeOf(object);
    const spec = shape && templateOf(object, shape)?.spec;
    if (!spec) return all;
    // Every request of most policies comes this way, and iterators are slow in an interpreter.
    for (let which = 0; which < CONTAINER_LISTS.length; which++) {
      const list = CONTAINER_LISTS[which] as ContainerList;
      const containers = spec[list];
      if (containers === undefined || containers === null) continue;
      if (!Array.isArray(containers)) throw new TypeError(`the pod's ${list} are not a list`);
      for (let index = 0; index < containers.length; index++) {
        all.push({ container: containers[index] as C, location: new Location(shape, list, index) });
      }
    }
    return all;
  }

  /**
   * Denies with all the violations, unless there are none or this is an UPDATE that leaves the pod
   * spec as it was. An object older than the policy can thus be scaled, or shed a finalizer.
   */
  judgePod(violations: readonly string[]): Verdict {
    if (violations.length === 0) return ALLOWED;
    if (this.oldObjectJson !== undefined) {
      // Both are parsed anew, in case the policy has changed its copies.
      const before = locatePod<PodTemplate>(this.oldObjectJson());
      const after = locatePod<PodTemplate>(this.objectJson?.());
      if (before && after && isUnchanged(before.pod.spec, after.pod.spec)) return ALLOWED;
    }
    return Verdict.fromViolations(violations);
  }
}

/** A mutator's request. Whatever is changed in `object` goes into the patch. */
export class MutableRequest<Subject = KubernetesObject> extends Request<Subject> {
  private draft: Draft | undefined;

  constructor(
    envelopeJson: Json,
    objectJson: Json | undefined,
    oldObjectJson: Json | undefined,
    private readonly extent: Extent,
  ) {
    super(envelopeJson, objectJson, oldObjectJson);
  }

  /** The object with the edits so far. Undefined on DELETE. */
  override get object(): Subject | undefined {
    this.draft ??= this.objectJson && new Draft(this.objectJson, this.extent);
    return this.draft?.edited as Subject | undefined;
  }

  /** Calls `change` with the object, except on DELETE. */
  edit(change: (object: Subject) => void): void {
    const object = this.object;
    if (object !== undefined) change(object);
  }

  /**
   * Calls `change` with the pod template, except where a mutator must leave it alone:
   *
   * - in a workload other than a Pod that has a controller, which would undo the edit for ever;
   * - on UPDATE of a Pod or a Job, where the spec is immutable;
   * - on an UPDATE that leaves the template as it was, where an edit would start a rollout;
   * - in a kubelet's mirror pod, since the pod that really runs would not change.
   */
  editPod<P = PodTemplate>(change: (pod: P) => void): void {
    const object = this.object;
    const shape = shapeOf(object);
    const pod = shape && templateOf(object, shape);
    if (!pod) return;
    if (this.oldObject !== undefined) {
      if (shape === "Pod" || shape === "Job") return;
      const sent = templateOf(this.draft?.original, shape);
      if (isUnchanged(templateOf(this.oldObject, shape), sent)) return;
    }
    const isMarked = shape === "Pod" ? isMirror(pod) : hasController(object as KubernetesObject);
    if (!isMarked) change(pod as P);
  }

  /** The JSON Patch that the edits so far amount to. Undefined if nothing has changed. */
  patch(): string | undefined {
    return this.draft?.patch();
  }
}

function isUnchanged(before: unknown, after: unknown): boolean {
  return isSurelySame(before, after) || equal(before, after);
}

function locatePod<P>(object: unknown): LocatedPod<P> | undefined {
  const shape = shapeOf(object);
  const pod = shape && templateOf(object, shape);
  return pod && { pod: pod as P, location: new Location(shape) };
}

function withDefaults(sent: Partial<Envelope>): Envelope {
  const { kind, resource, userInfo } = sent;
  return {
    uid: sent.uid ?? "",
    kind: { group: "", version: "", kind: "", ...kind },
    resource: { group: "", version: "", resource: "", ...resource },
    subResource: sent.subResource ?? "",
    name: sent.name ?? "",
    namespace: sent.namespace ?? "",
    operation: sent.operation ?? "CREATE",
    userInfo: {
      username: userInfo?.username ?? "",
      uid: userInfo?.uid ?? "",
      groups: userInfo?.groups ?? [],
      extra: userInfo?.extra ?? {},
    },
    dryRun: sent.dryRun ?? false,
    options: sent.options ?? {},
  };
}
