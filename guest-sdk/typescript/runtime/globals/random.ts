// Randomness comes from the host at each call. A generator in the snapshot would give every request
// the same numbers.

import { engine } from "../engine";

const MAX_RANDOM_BYTES = 65_536;

export function random(): number {
  return ((engine.random() >>> 11) * 2 ** 32 + (engine.random() >>> 0)) / 2 ** 53;
}

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  if (!engine.isBuilt) {
    throw new Error("the top level runs once, at build time; use crypto inside the policy");
  }
  if (array.byteLength > MAX_RANDOM_BYTES) {
    throw new DOMException("at most 65536 random bytes at once", "QuotaExceededError");
  }
  const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  let bits = 0;
  for (let index = 0; index < bytes.length; index++) {
    bits = index % 4 === 0 ? engine.random() : bits >> 8;
    bytes[index] = bits;
  }
  return array;
}

function randomUUID(): string {
  const bytes = new DataView(getRandomValues(new Uint8Array(16)).buffer);
  // These bits say version 4, of the usual variant.
  bytes.setUint8(6, 0x40 | (bytes.getUint8(6) & 0x0f));
  bytes.setUint8(8, 0x80 | (bytes.getUint8(8) & 0x3f));
  const hex = [0, 8].map((at) => bytes.getBigUint64(at).toString(16).padStart(16, "0")).join("");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export const crypto = { getRandomValues, randomUUID };
