import assert from "node:assert/strict";
import { test } from "node:test";
import * as testing from "tollgate-sdk/testing";
import policy from "./policy";

test("denies a pod without the label", () => {
  const request = testing.create(testing.pod({ containers: [] }));
  assert.equal(policy.validate(request, testing.settings(policy)).allowed, false);
});
