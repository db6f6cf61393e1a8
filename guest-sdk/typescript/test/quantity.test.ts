import assert from "node:assert/strict";
import { test } from "node:test";
import { Quantity } from "../src/quantity";
import { Random } from "./random";

test("quantities compare as their exact values do", () => {
  const random = new Random(1);
  const billionths = Object.entries({
    n: 1n,
    m: 10n ** 6n,
    "e-2": 10n ** 7n,
    "": 10n ** 9n,
    k: 10n ** 12n,
    E3: 10n ** 12n,
    Ki: 1024n * 10n ** 9n,
    E: 10n ** 27n,
    Ei: 2n ** 60n * 10n ** 9n,
  });
  const generate = () => {
    const sign = random.pick(["", "+", "-"]);
    const whole = random.pick(["0", "01", "1", "10", "1000", "1024"]);
    const fraction = random.pick(["000", "001", "024", "500"]);
    const [suffix, scale] = random.pick(billionths);
    const quantity = Quantity.parse(`${sign}${whole}.${fraction}${suffix}`);
    return { quantity, value: BigInt(sign + whole + fraction) * scale };
  };
  for (let round = 0; round < 10_000; round++) {
    const left = generate();
    const right = generate();
    const order = left.quantity.compare(right.quantity);
    assert.equal(order < 0, left.value < right.value, `${left.quantity} ${right.quantity}`);
    assert.equal(order > 0, left.value > right.value, `${left.quantity} ${right.quantity}`);
  }
});

test("what is no quantity is refused", () => {
  for (const text of ["", "Gi", ".", "1GB", "1ki", "1e", "1 Gi", "1.2.3", "0x10", Number.NaN]) {
    assert.throws(() => Quantity.parse(text), /is not a quantity/);
  }
});

test("an operator does not quietly compare the texts", () => {
  assert.throws(() => Quantity.parse("10Gi") < Quantity.parse("9Mi"), /compare/);
});
