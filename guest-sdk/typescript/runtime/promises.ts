// An instance has no event loop, so promises run to their end before a call returns.

import { engine } from "./engine";

const unhandled = new Map<Promise<unknown>, unknown>();
let hasRejections = false;

export function noteRejection(
  promise: Promise<unknown>,
  reason: unknown,
  isHandled: boolean,
): void {
  hasRejections = true;
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

/**
 * Waits for a result that may be a promise. A rejection that nothing handles is thrown, as in Node:
 * a check that failed in a forgotten promise must not end in an allow.
 */
export function settle<T>(result: T | Promise<T>): T {
  if (result instanceof Promise) return settlePromise(result);
  engine.runJobs();
  if (hasRejections && unhandled.size > 0) throw unhandled.values().next().value;
  return result;
}

function settlePromise<T>(promise: Promise<T>): T {
  const values: T[] = [];
  promise.then((value) => values.push(value));
  settle(undefined);
  if (values.length === 0) throw new Error("the policy returned a promise that never settles");
  return values[0] as T;
}
