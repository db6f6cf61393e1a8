import assert from "node:assert/strict";
import { test } from "node:test";
import * as testing from "tollgate-sdk/testing";
import policy from "./policy";

test("labels a pod without an owner", () => {
  const request = testing.create(testing.pod({ containers: [] }));
  policy.mutate(request, testing.settings(policy));
  assert.deepEqual(request.object?.metadata?.labels, { owner: "platform" });
});
