import assert from "node:assert/strict";
import { test } from "node:test";
import jsonPatch from "fast-json-patch";
import { isMembers, type Members, parse } from "../src/json";
import { Draft } from "../src/patch/draft";
import { Random } from "./random";

const SCALARS = [true, 0, 1, "a", "b"];

function patchOf<T>(object: T, change: (object: T) => void): string {
  const draft = new Draft(() => structuredClone(object), "partial");
  change(draft.edited as T);
  return draft.patch() ?? "[]";
}

function draftOf(text: string): Draft {
  return new Draft(() => parse(text), "partial");
}

function apply<T>(object: T, patch: string): T {
  return jsonPatch.applyPatch(structuredClone(object), JSON.parse(patch), true).newDocument;
}

function editAtRandom(random: Random, value: unknown): void {
  if (Array.isArray(value)) {
    const place = () => random.below(value.length + 1);
    const action = random.below(8);
    if (action === 0) value.splice(place(), 1);
    if (action === 1) value.splice(place(), 0, random.json(2, SCALARS));
    if (action === 2) value.reverse();
    if (action === 3) value.push(...value.splice(place(), 1));
    if (action === 4) value.splice(0, value.length, ...structuredClone(value).reverse());
    if (action === 5) value.push(...value.slice(0, 1));
    for (const item of value) editAtRandom(random, item);
  } else if (isMembers(value)) {
    for (const key of Object.keys(value)) {
      const action = random.below(8);
      if (action === 0) delete value[key];
      else if (action === 1) value[random.pick([key, "new"])] = random.json(2, SCALARS);
      else editAtRandom(random, value[key]);
    }
  }
}

test("the patch turns the object into its edited version", () => {
  const random = new Random(1);
  for (let round = 0; round < 5000; round++) {
    const object = { spec: random.json(4, SCALARS) };
    const draft = new Draft(
      () => structuredClone(object),
      random.pick(["whole", "partial"] as const),
    );
    editAtRandom(random, draft.edited);
    assert.deepEqual(apply(object, draft.patch() ?? "[]"), draft.edited, `round ${round}`);
  }
});

test("what a policy was not sent stays with its item", () => {
  const random = new Random(2);
  for (let round = 0; round < 2000; round++) {
    const seen = { items: random.list(6, (index) => ({ name: `n${index}`, size: 0 })) };
    const whole = { items: seen.items.map((item) => ({ ...item, unseen: item.name })) };
    const expected: Members[] = [];
    const patch = patchOf(seen, (object) => {
      const left = object.items.splice(0);
      while (left.length > 0) {
        const [item] = left.splice(random.below(left.length), 1);
        assert.ok(item);
        const unseen = item.name;
        const action = random.pick(["remove", "keep", "rename", "copy"]);
        if (action === "remove") continue;
        if (action === "rename") item.name = `renamed-${item.name}`;
        const edited = action === "copy" ? { ...item, size: 1 } : item;
        object.items.push(edited);
        expected.push({ ...edited, unseen });
      }
    });
    assert.deepEqual(apply(whole, patch).items, expected, `round ${round}`);
  }
});

test("a copy with a new name keeps its item, and an unrelated item does not", () => {
  const seen = { items: [{ name: "a", image: "x" }] };
  const whole = { items: [{ name: "a", image: "x", unseen: 1 }] };
  const replaceWith = (item: { name: string; image: string }) =>
    apply(
      whole,
      patchOf(seen, (object) => object.items.fill(item)),
    ).items;
  assert.deepEqual(replaceWith({ name: "b", image: "x" }), [{ name: "b", image: "x", unseen: 1 }]);
  assert.deepEqual(replaceWith({ name: "b", image: "y" }), [{ name: "b", image: "y" }]);
});

test("null and undefined mean absent", () => {
  const object: Members = { a: 1, b: 1, stays: null };
  const patch = patchOf(object, (edited) => {
    Object.assign(edited, { a: null, b: undefined, c: null, d: { e: null, f: [null] } });
  });
  assert.deepEqual(apply(object, patch), { stays: null, d: { f: [null] } });
});

test("a patch restates nothing that stays, and its integers are exact", () => {
  const draft = draftOf('{"kept":9223372036854775807,"size":9007199254740993,"n":1}');
  assert.equal(draft.patch(), undefined);
  Object.assign(draft.edited as Members, { size: 9007199254740995n, n: 1n });
  assert.equal(draft.patch(), '[{"op":"replace","path":"/size","value":9007199254740995}]');
});

test("members named like those of a prototype are ordinary", () => {
  const draft = draftOf('{"__proto__":{"a":1},"constructor":1}');
  assert.equal(draft.patch(), undefined);
  Reflect.deleteProperty(draft.edited as Members, "constructor");
  Object.assign(draft.edited as Members, { toString: 1 });
  assert.deepEqual(JSON.parse(draft.patch() ?? ""), [
    { op: "remove", path: "/constructor" },
    { op: "add", path: "/toString", value: 1 },
  ]);
});
