import assert from "node:assert/strict";
import { test } from "node:test";
import { type KubernetesObject, lookup, type MutableRequest } from "../src/index";
import * as testing from "../src/testing";

type Workload = KubernetesObject & { spec: object };

function workload(apiVersion: string, kind: string, image = "a", metadata = {}): Workload {
  const spec = { containers: [{ name: "app", image }], initContainers: [{ name: "init" }] };
  const object = { apiVersion, kind, metadata };
  if (kind === "Pod") return { ...object, spec };
  const controller = { template: { spec } };
  return {
    ...object,
    spec: kind === "CronJob" ? { jobTemplate: { spec: controller } } : controller,
  };
}

test("containers are found in every workload, and in nothing else", () => {
  for (const [apiVersion, kind, template] of [
    ["v1", "Pod", ""],
    ["v1", "ReplicationController", "spec.template."],
    ["apps/v1", "DaemonSet", "spec.template."],
    ["batch/v1", "Job", "spec.template."],
    ["batch/v1", "CronJob", "spec.jobTemplate.spec.template."],
  ] as const) {
    const containers = testing.create(workload(apiVersion, kind)).containers();
    assert.deepEqual(
      containers.map(({ location }) => location.field("image")),
      [`${template}spec.containers[0].image`, `${template}spec.initContainers[0].image`],
    );
    assert.deepEqual(testing.create(workload("example.com/v1", kind)).containers(), []);
  }
  assert.deepEqual(testing.delete(workload("v1", "Pod")).containers(), []);
});

test("judgePod lets an update through that leaves the pod spec as it was", () => {
  const old = workload("apps/v1", "Deployment");
  const relabelled = workload("apps/v1", "Deployment", "a", { labels: { a: "b" } });
  assert.equal(testing.update(old, relabelled).judgePod(["bad"]).allowed, true);
  const changed = testing.update(old, workload("apps/v1", "Deployment", "b"));
  assert.equal(changed.judgePod(["bad", "worse"]).message, "bad; worse");
  assert.equal(testing.create(old).judgePod(["bad"]).allowed, false);
});

test("editPod leaves alone what a mutator must not change", () => {
  const isEdited = (request: MutableRequest<Workload>) => {
    request.editPod((pod) => Object.assign(pod.spec ?? {}, { hostname: "edited" }));
    return request.patch() !== undefined;
  };
  const owned = { ownerReferences: [{ controller: true }] };
  const mirror = { annotations: { "kubernetes.io/config.mirror": "" } };
  const update = (apiVersion: string, kind: string, image: string) =>
    testing.update(workload(apiVersion, kind), workload(apiVersion, kind, image));

  assert.ok(isEdited(testing.create(workload("v1", "Pod", "a", owned))));
  assert.ok(isEdited(update("apps/v1", "Deployment", "b")));
  assert.ok(!isEdited(update("apps/v1", "Deployment", "a")));
  assert.ok(!isEdited(update("v1", "Pod", "b")));
  assert.ok(!isEdited(update("batch/v1", "Job", "b")));
  assert.ok(!isEdited(testing.create(workload("apps/v1", "ReplicaSet", "a", owned))));
  assert.ok(!isEdited(testing.create(workload("v1", "Pod", "a", mirror))));
  assert.ok(!isEdited(testing.delete(workload("v1", "Pod"))));
});

test("the envelope has every field", () => {
  const object = workload("apps/v1", "Deployment", "a", { name: "web", namespace: "shop" });
  const { envelope } = testing.create(object, { userInfo: { username: "dev" } });
  assert.deepEqual(envelope.kind, { group: "apps", version: "v1", kind: "Deployment" });
  assert.deepEqual(envelope.userInfo, { username: "dev", uid: "", groups: [], extra: {} });
  assert.deepEqual([envelope.name, envelope.namespace, envelope.subResource], ["web", "shop", ""]);
});

test("look-ups find the context", () => {
  const pod = (namespace: string, name: string, image: string) =>
    workload("v1", "Pod", image, { namespace, name });
  testing.setContext([pod("b", "one", "x"), pod("a", "two", "x"), pod("a", "one", "y")]);
  const names = (found: KubernetesObject[]) =>
    found.map(({ metadata }) => `${metadata?.namespace}/${metadata?.name}`);
  assert.deepEqual(names(lookup.list("v1", "Pod")), ["a/one", "a/two", "b/one"]);
  assert.deepEqual(names(lookup.list("v1", "Pod", "b")), ["b/one"]);
  assert.deepEqual(names(lookup.find("v1", "Pod", "/spec/containers/image", "x")), [
    "a/two",
    "b/one",
  ]);
  assert.deepEqual(lookup.get("v1", "Pod", "a", "one"), pod("a", "one", "y"));
  assert.equal(lookup.get("v1", "Pod", undefined, "one"), undefined);
});
