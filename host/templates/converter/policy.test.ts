import assert from "node:assert/strict";
import { test } from "node:test";
import policy from "./policy";

test("converts there and back", () => {
  const old = { apiVersion: "example.com/v1alpha1", kind: "Widget", spec: { size: 3 } };
  const converted = policy.convert(old, "example.com/v1");
  assert.ok(converted);
  assert.deepEqual(converted.spec, { replicas: 3 });
  assert.deepEqual(policy.convert(converted, "example.com/v1alpha1"), old);
});
