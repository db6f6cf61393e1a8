// Write a Tollgate policy in TypeScript. docs/write/typescript.md is the manual.

export * as authorizer from "./authorizer";
export * as cluster from "./cluster";
export * as http from "./http";
export { Image, ImagePrefix } from "./image";
export type * from "./kubernetes";
export * as lookup from "./lookup";
export type { Converter, Mutator, Rule, Validator } from "./policy";
export { policy } from "./policy";
export { Quantity } from "./quantity";
export * as registry from "./registry";
export type { MutableRequest, Request } from "./request";
export * as schema from "./schema";
export { allow, deny, Verdict } from "./verdict";
export type { Location } from "./workload";
