// The globals that the runtime adds to QuickJS are held to Node's.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as clone from "../runtime/globals/clone";
import * as text from "../runtime/globals/text";
import { Random } from "./random";

const BYTES = [
  0x41, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbb, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5,
];

test("any bytes are decoded as in Node, whole or in chunks", () => {
  const random = new Random(1);
  for (let round = 0; round < 10_000; round++) {
    const mark = random.pick([[], [0xef, 0xbb, 0xbf]]);
    const bytes = Uint8Array.from([...mark, ...random.list(8, () => random.pick(BYTES))]);
    const expected = new TextDecoder().decode(bytes);
    const decoder = new text.TextDecoder();
    assert.equal(decoder.decode(bytes), expected);

    const cut = random.below(bytes.length + 1);
    const head = decoder.decode(bytes.subarray(0, cut), { stream: true });
    assert.equal(head + decoder.decode(bytes.subarray(cut)), expected);
  }
  assert.throws(() => new text.TextDecoder("utf8", { fatal: true }).decode(Uint8Array.of(0xc2)));
  assert.throws(() => new text.TextDecoder("latin1"), /only UTF-8, and not latin1/);
});

test("any text is encoded as in Node", () => {
  const random = new Random(2);
  for (let round = 0; round < 2000; round++) {
    const given = random
      .list(6, () => random.pick(["a", "%", "é", "€", "\ud83d", "\ude00"]))
      .join("");
    assert.deepEqual(new text.TextEncoder().encode(given), new TextEncoder().encode(given));
    const room = new Uint8Array(random.below(12));
    assert.deepEqual(
      new text.TextEncoder().encodeInto(given, room),
      new TextEncoder().encodeInto(given, room),
    );
  }
});

test("structuredClone copies deeply, and keeps cycles", () => {
  const inner = { size: 1n };
  const value = {
    list: [inner],
    map: new Map([[1, new Set([inner])]]),
    others: [new Date(5), /a/g, new Uint16Array([1, 2]).subarray(1), new RangeError("far")],
    self: {},
  };
  value.self = value;
  const copy = clone.structuredClone(value) as typeof value;
  assert.deepEqual(copy, structuredClone(value));
  assert.notEqual(copy.list[0], inner);
  assert.equal(copy.self, copy);
  assert.throws(() => clone.structuredClone({ run() {} }), /function cannot be cloned/);
});
