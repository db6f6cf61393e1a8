// Calls the interfaces of wit/. A build puts this file in the place of src/host.ts.

import type * as standIn from "../src/host";
import { stringify } from "../src/json";
import { OPTIONAL_SLICE, SLICE, takeJson, takeList, takeOptional, takeText, Writer } from "./abi";
import { callHost, engine, type HostFunction } from "./engine";

export type Level = "debug" | "info" | "warn" | "error";

const LEVELS: Level[] = ["debug", "info", "warn", "error"];
const CHECK_SIZE = 32;
const HEADER_SIZE = 2 * SLICE;
const REPLY_SIZE = 24;

/** The host writes a result to the address that is the call's last parameter. */
function ask<T>(
  name: HostFunction,
  parameters: (writer: Writer) => number[],
  takeResult: (at: number) => T,
  resultSize = OPTIONAL_SLICE,
): T {
  const writer = new Writer();
  const result = writer.allocate(resultSize);
  callHost(name, ...parameters(writer), result);
  const value = takeResult(result);
  writer.free();
  return value;
}

function takeOptionalJson(at: number): unknown {
  return takeOptional(at, takeJson);
}

function takeJsonList(at: number): unknown[] {
  return takeList(at, SLICE, takeJson);
}

export function log(level: Level, message: string): void {
  const writer = new Writer();
  callHost("tollgate:policy/log@1.0.0#log", LEVELS.indexOf(level), ...writer.text(message));
  writer.free();
}

export const isSurelySame: typeof standIn.isSurelySame = (left, right) =>
  engine.serializeAlike(left, right);

export const lookupGet: typeof standIn.lookupGet = (apiVersion, kind, namespace, name) =>
  ask(
    "tollgate:policy/lookup@1.0.0#get",
    (writer) => [
      ...writer.text(apiVersion),
      ...writer.text(kind),
      ...writer.optionalText(namespace),
      ...writer.text(name),
    ],
    takeOptionalJson,
  );

export const lookupList: typeof standIn.lookupList = (apiVersion, kind, namespace) =>
  ask(
    "tollgate:policy/lookup@1.0.0#list",
    (writer) => [
      ...writer.text(apiVersion),
      ...writer.text(kind),
      ...writer.optionalText(namespace),
    ],
    takeJsonList,
  );

export const indexFind: typeof standIn.indexFind = (apiVersion, kind, pointer, value) =>
  ask(
    "tollgate:policy/index@1.0.0#find",
    (writer) => [apiVersion, kind, pointer, value].flatMap((text) => writer.text(text)),
    takeJsonList,
  );

export const minorVersion: typeof standIn.minorVersion = () =>
  ask(
    "tollgate:policy/kinds@1.0.0#minor-version",
    () => [],
    (at) => takeOptional(at, engine.load),
  );

export const authorizerCheck: typeof standIn.authorizerCheck = (spec) =>
  ask("tollgate:policy/authorizer@1.0.0#check", (writer) => writer.text(stringify(spec)), takeJson);

export const registryDigests: typeof standIn.registryDigests = (images) =>
  ask(
    "tollgate:policy/registry@1.0.0#digests",
    (writer) => writer.list(images, SLICE, (at, image) => writer.storeText(at, image)),
    (at) => takeList(at, OPTIONAL_SLICE, (item) => takeOptional(item, takeText)),
  );

export const registryManifest: typeof standIn.registryManifest = (image) =>
  ask("tollgate:policy/registry@1.0.0#manifest", (writer) => writer.text(image), takeOptionalJson);

export const registryConfig: typeof standIn.registryConfig = (image, platform) =>
  ask(
    "tollgate:policy/registry@1.0.0#config",
    (writer) => [...writer.text(image), ...writer.text(platform)],
    takeOptionalJson,
  );

export const registryVerify: typeof standIn.registryVerify = (checks) =>
  ask(
    "tollgate:policy/registry@1.0.0#verify",
    (writer) =>
      writer.list(checks, CHECK_SIZE, (at, check) => {
        writer.storeText(at, check.image);
        writer.storeOptionalText(at + 8, check.signatureRepository);
        writer.storeText(at + 20, stringify(check.trust));
        engine.store(at + 28, check.fresh ? 1 : 0);
      }),
    (at) => takeList(at, OPTIONAL_SLICE, takeOptionalJson),
  );

function takeReply(at: number): standIn.HttpResponse | string {
  if (engine.load(at) & 0xff) return takeText(at + 4);
  const takeHeader = (item: number): [string, string] => [takeText(item), takeText(item + SLICE)];
  return {
    status: engine.load(at + 4) & 0xffff,
    headers: takeList(at + 8, HEADER_SIZE, takeHeader),
    body: takeText(at + 16),
  };
}

export const httpSend: typeof standIn.httpSend = (call) =>
  ask(
    "tollgate:policy/http@1.0.0#send",
    (writer) => [
      call.method === "POST" ? 1 : 0,
      ...writer.text(call.url),
      ...writer.list(Object.entries(call.headers ?? {}), HEADER_SIZE, (at, [name, value]) => {
        writer.storeText(at, name);
        writer.storeText(at + SLICE, value);
      }),
      ...writer.text(call.body ?? ""),
      ...writer.optionalText(call.caBundle),
      ...(call.timeoutMs === undefined ? [0, 0] : [1, Math.trunc(call.timeoutMs)]),
    ],
    takeReply,
    REPLY_SIZE,
  );
