// Binds a policy to the exports of wit/policy.wit. glue.wat passes each call's flat parameters, and
// takes the address of its result.

import { isMembers, stringify } from "../src/json";
import type { Definition } from "../src/policy";
import { MutableRequest, Request } from "../src/request";
import { readSettings } from "../src/settings";
import { ALLOWED, Verdict } from "../src/verdict";
import { parseJson, SLICE, Writer } from "./abi";
import { engine, type Handlers } from "./engine";
import { inspect } from "./inspect";
import { noteRejection, settle } from "./promises";
import { crash, sample } from "./stack";

/** Offsets in a `result` of a verdict or a mutation. The other results are shorter. */
const IS_ERROR = 0;
const PAYLOAD = 4;
const MESSAGE = 8;
const CODE = 20;
const WARNINGS = 24;
const AUDIT_ANNOTATIONS = 32;
const PATCH = 40;
const RESULT_SIZE = 52;

/** These are made at build time, so that most calls write nothing. */
const OK = engine.allocate(RESULT_SIZE);
const OK_AND_ALLOWED = engine.allocate(RESULT_SIZE);
engine.store(OK_AND_ALLOWED + PAYLOAD, 1);

let definition: Required<Definition>;
let settings: unknown;

function configure(address: number, length: number): number {
  try {
    settings = readSettings(definition.settings, parseJson(address, length));
    if (definition.check) settle(definition.check(settings));
    return OK;
  } catch (thrown) {
    // These are what the engine throws at a bug, and an author wants to see where it is.
    if (thrown instanceof TypeError || thrown instanceof ReferenceError) return fail(thrown);
    const writer = new Writer();
    const result = writer.allocate(RESULT_SIZE);
    engine.store(result + IS_ERROR, 1);
    writer.storeText(result + PAYLOAD, thrown instanceof Error ? thrown.message : String(thrown));
    return result;
  }
}

function admitting(phase: "validate" | "mutate"): Handlers["onEvaluate"] {
  const { reads, readsPod, readsContainers } = definition as Definition;
  const extent = reads || readsPod || readsContainers ? "partial" : "whole";
  return (envelope, envelopeLength, hasObject, object, length, hasOld, old, oldLength) => {
    try {
      const envelopeJson = () => parseJson(envelope, envelopeLength);
      const objectJson = hasObject ? () => parseJson(object, length) : undefined;
      const oldJson = hasOld ? () => parseJson(old, oldLength) : undefined;
      if (phase === "validate") {
        const request = new Request<unknown>(envelopeJson, objectJson, oldJson);
        return writeVerdict(decided(definition.validate(request, settings)), undefined);
      }
      const request = new MutableRequest<unknown>(envelopeJson, objectJson, oldJson, extent);
      const verdict = decided(definition.mutate(request, settings));
      return writeVerdict(verdict, verdict.allowed ? request.patch() : undefined);
    } catch (thrown) {
      return fail(thrown);
    }
  };
}

function decided(result: unknown): Verdict {
  const verdict = settle(result);
  if (verdict instanceof Verdict) return verdict;
  throw new TypeError(`the policy must return allow() or deny(), and returned ${inspect(verdict)}`);
}

function writeVerdict(verdict: Verdict, patch: string | undefined): number {
  if (verdict === ALLOWED && patch === undefined) return OK_AND_ALLOWED;
  const writer = new Writer();
  const result = writer.allocate(RESULT_SIZE);
  engine.store(result + PAYLOAD, verdict.allowed === true ? 1 : 0);
  writer.storeOptionalText(result + MESSAGE, verdict.message);
  const { code } = verdict;
  if (code !== undefined && code >= 0 && code <= 0xffff) {
    // The option's flag is in the lower half, and its u16 in the upper.
    engine.store(result + CODE, 1 | (code << 16));
  }
  writer.storeList(result + WARNINGS, verdict.warnings, SLICE, (at, warning) => {
    writer.storeText(at, warning);
  });
  writer.storeList(result + AUDIT_ANNOTATIONS, verdict.auditAnnotations, 2 * SLICE, (at, pair) => {
    writer.storeText(at, pair[0]);
    writer.storeText(at + SLICE, pair[1]);
  });
  writer.storeOptionalText(result + PATCH, patch);
  return result;
}

function convert(object: number, length: number, version: number, versionLength: number): number {
  try {
    const desired = engine.loadText(version, versionLength);
    const converted = settle(definition.convert(parseJson(object, length), desired, settings));
    if (converted === undefined) return OK;
    if (!isMembers(converted)) throw new TypeError("a converter returns an object or undefined");
    const writer = new Writer();
    const result = writer.allocate(RESULT_SIZE);
    writer.storeOptionalText(result + PAYLOAD, stringify(converted));
    return result;
  } catch (thrown) {
    return fail(thrown);
  }
}

function fail(thrown: unknown): never {
  return crash(thrown instanceof Error ? String(thrown) : `thrown: ${inspect(thrown)}`, thrown);
}

/** Runs once, at build time, with the default export of the policy's entry file. */
export function exportPolicy(exported: Definition): void {
  settle(undefined);
  const phases = (["validate", "mutate", "convert"] as const).filter(
    (phase) => typeof exported?.[phase] === "function",
  );
  const [phase] = phases;
  if (phase === undefined || phases.length > 1) {
    throw new Error(
      "the default export must be a policy() with one of validate, mutate or convert",
    );
  }
  definition = exported as Required<Definition>;
  engine.exported = {
    onConfigure: configure,
    onEvaluate: phase === "convert" ? convert : admitting(phase),
    onSample: sample,
    onRejection: noteRejection,
    description: stringify({
      phase,
      options: Object.keys(exported),
      rules: exported.rules,
      workloads: exported.workloads,
      reads: exported.reads,
      readsPod: exported.readsPod,
      readsContainers: exported.readsContainers,
      settingsSchema: settingsSchema(exported),
    }),
  };
  engine.isBuilt = true;
}

function settingsSchema({ settings: schema }: Definition): object | undefined {
  if (schema === undefined) return { type: "object", additionalProperties: false };
  const { jsonSchema } = schema["~standard"];
  try {
    return jsonSchema?.input({ target: "draft-2020-12" });
  } catch (thrown) {
    console.warn(`the module has no JSON Schema of its settings: ${thrown}`);
    return undefined;
  }
}
