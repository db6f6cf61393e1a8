// An object that is being edited, and the JSON Patch that its edits amount to.

import { isSurelySame } from "../host";
import { equal, isMembers, type Json, type Members, member, plain, stringify } from "../json";
import { align, type Origins } from "./align";

/** The shortcut reads all that is below, so trying it at every level would take quadratic time. */
const MAX_SHORTCUT_DEPTH = 8;

/** Whether the policy is sent all of the object, or only what it reads. */
export type Extent = "whole" | "partial";

export class Draft {
  /** The object as it was sent. */
  readonly original: unknown;
  readonly edited: unknown;
  private readonly origins: Origins = new Map();

  /**
   * Of a whole object, the patch is right whichever items are paired. Only for a partial one is
   * each item's origin worth the walk.
   */
  constructor(json: Json, extent: Extent) {
    this.original = json();
    this.edited = json();
    if (extent === "partial") this.noteOrigins(this.edited as Members, this.original as Members);
  }

  /** It restates nothing that stays, and is undefined if all does. */
  patch(): string | undefined {
    const patch = new Patch(this.origins);
    patch.compare(this.original, this.edited);
    return patch.operations.length === 0 ? undefined : `[${patch.operations.join(",")}]`;
  }

  private noteOrigins(edited: Members, original: Members): void {
    const isList = Array.isArray(edited);
    for (const key in edited) {
      const child = edited[key];
      if (typeof child !== "object" || child === null) continue;
      if (isList) this.origins.set(child, original[key]);
      this.noteOrigins(child as Members, original[key] as Members);
    }
  }
}

class Patch {
  /** Each is in JSON. */
  readonly operations: string[] = [];
  /** The way to the values that are being compared. */
  private readonly keys: (string | number)[] = [];

  constructor(private readonly origins: Origins) {}

  compare(before: unknown, edited: unknown): void {
    // At the root a difference is likely, and the test would only add to the work.
    const depth = this.keys.length;
    if (depth > 0 && depth <= MAX_SHORTCUT_DEPTH && isSurelySame(before, edited)) return;
    const after = plain(edited);
    if (Array.isArray(before) && Array.isArray(after)) this.compareLists(before, after);
    else if (isMembers(before) && isMembers(after)) this.compareMembers(before, after);
    else if (!equal(before, after)) this.write("replace", this.path(), after);
  }

  /** To Kubernetes a null member is an absent one, so none is written. */
  private compareMembers(before: Members, after: Members): void {
    for (const key of Object.keys(before)) {
      const old = before[key];
      const value = member(after, key);
      if (old === value) continue;
      this.keys.push(key);
      if (value === undefined || value === null) this.remove(this.path());
      else this.compare(old, value);
      this.keys.pop();
    }
    for (const key of Object.keys(after)) {
      if (Object.hasOwn(before, key)) continue;
      const value = after[key];
      if (value !== undefined && value !== null) this.write("add", this.path(key), value);
    }
  }

  private compareLists(before: unknown[], after: unknown[]): void {
    const sources = align(before, after, this.origins);

    // Edits and removals go first, and removals from the end, so that the old indices hold.
    let isInPlace = before.length === after.length;
    for (let to = 0; to < after.length; to++) {
      const from = sources[to];
      isInPlace &&= from === to;
      if (from === undefined || before[from] === after[to]) continue;
      this.keys.push(from);
      this.compare(before[from], after[to]);
      this.keys.pop();
    }
    if (isInPlace) return;
    const kept = new Set(sources);
    for (let from = before.length - 1; from >= 0; from--) {
      if (!kept.has(from)) this.remove(this.path(from));
    }

    // These are the kept items that have yet to be put in place, in their present order.
    const waiting = [...before.keys()].filter((from) => kept.has(from));
    for (const [to, from] of sources.entries()) {
      if (from === undefined) {
        this.write("add", this.path(to), after[to]);
        continue;
      }
      const ahead = waiting.indexOf(from);
      waiting.splice(ahead, 1);
      if (ahead > 0) {
        this.operations.push(
          `{"op":"move","from":${this.path(to + ahead)},"path":${this.path(to)}}`,
        );
      }
    }
  }

  private write(operation: "add" | "replace", path: string, value: unknown): void {
    this.operations.push(
      `{"op":"${operation}","path":${path},"value":${stringify(value, "drop")}}`,
    );
  }

  private remove(path: string): void {
    this.operations.push(`{"op":"remove","path":${path}}`);
  }

  /** The JSON Pointer to here or to a child, as a JSON string. */
  private path(...child: (string | number)[]): string {
    let pointer = "";
    for (const key of [...this.keys, ...child]) {
      pointer += `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
    }
    return JSON.stringify(pointer);
  }
}
