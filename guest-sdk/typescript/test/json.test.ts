import assert from "node:assert/strict";
import { test } from "node:test";
import { equal, parse, stringify } from "../src/json";
import { Random } from "./random";

test("an integer is a number where that is exact, and otherwise a bigint", () => {
  assert.deepEqual(
    parse("[9007199254740991, 9007199254740992, -9223372036854775808, 1e20, 0.1234567890123456]"),
    [9007199254740991, 9007199254740992n, -9223372036854775808n, 1e20, 0.1234567890123456],
  );
});

test("any JSON survives being written and read", () => {
  const random = new Random(1);
  const texts = ["18446744073709551615", '"18446744073709551615', "\\", "\ud800"];
  const scalars = [null, true, -1.5, 2 ** 53 - 1, 2n ** 64n - 1n, -(2n ** 53n) - 1n, ...texts];
  for (let round = 0; round < 5000; round++) {
    const value = random.json(3, scalars);
    assert.deepEqual(parse(stringify(value)), value);
  }
});

test("damaged text is refused exactly where JSON.parse refuses it", () => {
  const random = new Random(2);
  const pieces = ['"', "\\", "[", "]", ",", "-", ".", "e", "0", "12345678901234567890"];
  const accepts = (read: (text: string) => unknown, text: string) => {
    try {
      return read(text) !== undefined;
    } catch {
      return false;
    }
  };
  for (let round = 0; round < 5000; round++) {
    const text = random.list(6, () => random.pick(pieces)).join("");
    assert.equal(accepts(parse, text), accepts(JSON.parse, text), text);
  }
});

test("a member named __proto__ stays a member", () => {
  const text = '{"__proto__":9007199254740993,"a":{"__proto__":{"b":1}}}';
  assert.equal(stringify(parse(text)), text);
});

test("what JSON cannot hold is refused", () => {
  for (const value of [Number.NaN, Infinity, new Map(), new Set(), [undefined], () => 1]) {
    assert.throws(() => stringify({ value }), /cannot be written as JSON/);
  }
  assert.equal(stringify([new Date(0)]), '["1970-01-01T00:00:00.000Z"]');
});

test("equality ignores order and the type of a number", () => {
  assert.ok(equal({ a: 1, b: [2n] }, { b: [2], a: 1n }));
  assert.ok(!equal({ a: 2 ** 53 }, { a: 2n ** 53n + 1n }));
  assert.ok(!equal({ a: 1 }, { a: "1" }));
  assert.ok(!equal([], {}));
});
