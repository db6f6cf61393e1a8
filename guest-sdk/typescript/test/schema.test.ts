import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { Quantity, schema } from "../src/index";
import * as testing from "../src/testing";

const settings = schema.object({
  mode: schema.oneOf("soft", "hard").default("soft").describe("How strict to be"),
  most: schema.string().transform(Quantity.parse).optional(),
  teams: schema.record(schema.array(schema.integer({ minimum: 1 }))),
});

test("settings get their defaults and conversions", () => {
  const read = testing.settings({ settings }, { mode: null, most: "1Gi", teams: { shop: [1] } });
  assert.equal(read.mode satisfies "soft" | "hard", "soft");
  assert.equal(read.most?.compare(Quantity.parse("1024Mi")), 0);
  assert.deepEqual(read.teams.shop, [1]);
  assert.equal(read.teams.constructor, undefined);
});

test("a refusal names the field", () => {
  for (const [written, message] of [
    [{}, "teams: missing; expected a map"],
    [{ teams: { shop: [1, 0] } }, "teams.shop[1]: expected at least 1"],
    [{ teams: { shop: [2n ** 53n] } }, "teams.shop[0]: expected an integer of at most 53 bits"],
    [{ teams: {}, mode: "secret" }, "mode: expected one of soft, hard"],
    [{ teams: {}, most: "1GB" }, 'most: "1GB" is not a quantity, such as 500m or 1.5Gi'],
    [{ teems: {} }, "unknown field `teems`; the fields are mode, most, teams"],
  ] as const) {
    assert.throws(() => testing.settings({ settings }, written), { message });
  }
  assert.throws(() => testing.settings({}, { a: 1 }), /a: this policy takes no settings/);
});

test("the JSON Schema says the same", () => {
  assert.deepEqual(settings.json, {
    type: "object",
    properties: {
      mode: {
        type: "string",
        enum: ["soft", "hard"],
        default: "soft",
        description: "How strict to be",
      },
      most: { type: "string" },
      teams: {
        type: "object",
        additionalProperties: { type: "array", items: { type: "integer", minimum: 1 } },
      },
    },
    required: ["teams"],
    additionalProperties: false,
  });
});

test("another library's schema serves as well", () => {
  const policy = { settings: z.strictObject({ sizes: z.array(z.number()) }) };
  assert.deepEqual(testing.settings(policy, { sizes: [1] }).sizes satisfies number[], [1]);
  assert.throws(() => testing.settings(policy, { sizes: ["1"] }), /^Error: sizes\[0\]: /);
});
