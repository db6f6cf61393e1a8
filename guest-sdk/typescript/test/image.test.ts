import assert from "node:assert/strict";
import { test } from "node:test";
import { Image, ImagePrefix } from "../src/image";
import { Random } from "./random";

const DIGEST = `sha256:${"0a".repeat(32)}`;

test("names are completed", () => {
  for (const [written, full] of [
    ["nginx", "docker.io/library/nginx"],
    ["nginx:5000", "docker.io/library/nginx:5000"],
    ["example.com", "docker.io/library/example.com"],
    ["bitnami/redis:7", "docker.io/bitnami/redis:7"],
    ["Registry-1.docker.io:443/nginx", "docker.io/library/nginx"],
    ["localhost/app", "localhost/app"],
    ["my_host.example/app", "my_host.example/app"],
    [`[::1]:5000/app:V1@${DIGEST}`, `[::1]:5000/app:V1@${DIGEST}`],
  ] as const) {
    assert.equal(String(Image.parse(written)), full);
  }
});

test("what is no reference is refused", () => {
  const long = `${"a".repeat(250)}!`;
  for (const text of [
    "",
    "Nginx",
    "a/",
    "a:",
    "a@b",
    "a:-b",
    "-a.b/c",
    "a\n",
    "0a".repeat(32),
    long,
  ]) {
    assert.throws(() => Image.parse(text), /is not an image reference/, text);
  }
});

test("a prefix matches whole components", () => {
  const isUnder = (image: string, prefix: string) =>
    Image.parse(image).isUnder(ImagePrefix.parse(prefix));
  assert.ok(isUnder("nginx", "index.docker.io/library/"));
  assert.ok(isUnder("EXAMPLE.com:0443/team/app", "example.com/team"));
  assert.ok(!isUnder("example.com/teams/app", "example.com/team"));
  assert.ok(!isUnder("example.com.evil.test/app", "example.com"));
  assert.ok(!isUnder("example.com:5000/app", "example.com"));
  assert.throws(() => ImagePrefix.parse("library"), /is not host/);
});

test("any text is refused, or reads the same when written in full", () => {
  const random = new Random(1);
  const pieces = ["a", "a", "0", "B", "/", "/", ".", ":", "-", "_", "docker.io", `@${DIGEST}`];
  let accepted = 0;
  for (let round = 0; round < 10_000; round++) {
    let image: Image;
    try {
      image = Image.parse(random.list(7, () => random.pick(pieces)).join(""));
    } catch (error) {
      assert.match(String(error), /is not an image reference/);
      continue;
    }
    assert.deepEqual(Image.parse(String(image)), image);
    accepted++;
  }
  assert.ok(accepted > 500);
});
