// Adds the globals that packages expect and QuickJS lacks. It runs before the policy's top level.

import { structuredClone } from "./clone";
import { console } from "./console";
import { crypto, random } from "./random";
import { TextDecoder, TextEncoder } from "./text";

/** As many as the host keeps. */
const MAX_FRAMES = 64;

/** Packages often test for these, or keep them, without ever calling them. */
function refused(name: string, reason: string): () => never {
  return () => {
    throw new Error(`${name} is not available in a policy: ${reason}`);
  };
}

const NO_TIMERS = "an evaluation has no event loop";
const NO_NETWORK = "it has no network; use look-ups and capabilities";

Object.assign(globalThis, {
  self: globalThis,
  global: globalThis,
  console,
  crypto,
  structuredClone,
  TextDecoder,
  TextEncoder,
  fetch: refused("fetch", NO_NETWORK),
  setTimeout: refused("setTimeout", NO_TIMERS),
  setInterval: refused("setInterval", NO_TIMERS),
  clearTimeout() {},
  clearInterval() {},
  // The engine's own counts from the time of the build.
  performance: {
    now: performance.now.bind(performance),
    get timeOrigin() {
      return Date.now() - this.now();
    },
  },
});

Math.random = random;
Error.stackTraceLimit = MAX_FRAMES;
