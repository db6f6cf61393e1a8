// Calls a service.
//
// The Policy needs `capabilities: {urls: [URL]}`, and any other URL ends the evaluation as a fault.
// Dry runs and audits call too, so a call must change nothing. A native test has no network, so
// cover it with an HttpFixture in a PolicyTest.

import { type HttpCall, type HttpResponse, httpSend } from "./host";

export type Call = HttpCall;
export type Response = HttpResponse;

/** No response came. The message is safe to put in a denial, and Tollgate's log has the cause. */
export class NoResponse extends Error {}

/** Any status is a response, and a redirect is not followed. Throws `NoResponse` if none comes. */
export function send(call: Call): Response {
  const reply = httpSend(call);
  if (typeof reply === "string") throw new NoResponse(reply);
  return reply;
}
