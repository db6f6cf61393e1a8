// Works out which item of a list became which item of its edited version.
//
// A policy that lists what it reads sees only a part of each item. The rest stays with the item
// only if the patch edits or moves it, and does not remove it and add another.

import { equal, isMembers, member, stringify } from "../json";

/** For each object that was sent in a list, its unedited copy. */
export type Origins = Map<unknown, unknown>;

/** For each item after the edit, its index before. Undefined for a new item. */
export type Sources = (number | undefined)[];

/** Members by which Kubernetes tells the items of a list apart. */
const IDENTITIES = [
  "name",
  "mountPath",
  "devicePath",
  "containerPort",
  "port",
  "key",
  "type",
  "ip",
  "uid",
];

/** Comparing every leftover item with every other is quadratic. */
const MAX_COMPARISONS = 10_000;

export function align(before: unknown[], after: unknown[], origins: Origins): Sources {
  const unmoved: Sources = [];
  for (let index = 0; index < after.length; index++) {
    const item = after[index];
    if (index >= before.length || (origins.get(item) ?? item) !== before[index]) break;
    unmoved.push(index);
  }
  if (unmoved.length === after.length) return unmoved;

  const pairs = new Pairs(before, after);
  pairs.pairBy(
    (item) => item,
    (item) => origins.get(item) ?? item,
  );
  // What is left are new items, and copies such as `{ ...item }`.
  if (pairs.gone().length === 0) return pairs.sources;
  const identity = IDENTITIES.find((key) => identifies(key, before) && identifies(key, after));
  if (identity !== undefined) {
    const identify = (item: unknown) => field(item, identity);
    pairs.pairBy(identify, identify);
    pairs.pairSimilar(identity);
    return pairs.sources;
  }
  // With no origins, nothing is hidden from the policy and any pairing is right. Writing out the
  // items at each level of nested lists would take quadratic time.
  if (origins.size === 0 && before.length === after.length) return [...before.keys()];
  pairs.pairBy(stringify, stringify);
  pairs.pairSimilar(undefined);
  for (const [from, to] of zip(pairs.gone(), pairs.added())) pairs.pair(from, to);
  return pairs.sources;
}

class Pairs {
  readonly sources: Sources;
  private readonly kept = new Set<number>();

  constructor(
    private readonly before: unknown[],
    private readonly after: unknown[],
  ) {
    this.sources = Array.from(after, () => undefined);
  }

  pair(from: number, to: number): void {
    this.sources[to] = from;
    this.kept.add(from);
  }

  /** The indices before the edit that have no partner yet. */
  gone(): number[] {
    return [...this.before.keys()].filter((from) => !this.kept.has(from));
  }

  /** The indices after the edit that have no partner yet. */
  added(): number[] {
    return [...this.after.keys()].filter((to) => this.sources[to] === undefined);
  }

  pairBy(oldKey: (item: unknown) => unknown, newKey: (item: unknown) => unknown): void {
    const waiting = new Map<unknown, number[]>();
    for (const from of this.gone().reverse()) {
      const key = oldKey(this.before[from]);
      const twins = waiting.get(key);
      if (twins) twins.push(from);
      else waiting.set(key, [from]);
    }
    for (const to of this.added()) {
      const from = waiting.get(newKey(this.after[to]))?.pop();
      if (from !== undefined) this.pair(from, to);
    }
  }

  /** Pairs items that were edited or renamed: the most alike first, and of those the nearest. */
  pairSimilar(identity: string | undefined): void {
    const gone = this.gone();
    const added = this.added();
    const candidates =
      gone.length * added.length <= MAX_COMPARISONS
        ? gone.flatMap((from) => added.map((to) => [from, to] as const))
        : zip(gone, added);
    const ranked = [];
    for (const [from, to] of candidates) {
      const old = this.before[from];
      const item = this.after[to];
      if (!isMembers(old) || !isMembers(item)) continue;
      const keys = Object.keys(old).filter((key) => key !== identity && old[key] !== null);
      const same = keys.filter((key) => equal(old[key], member(item, key))).length;
      const changed = keys.length - same;
      // With nothing but the name to go by, only staying in place makes it a rename.
      const isInPlace = from === to && this.before.length === this.after.length;
      if (same >= changed && (same > 0 || isInPlace)) {
        ranked.push({ from, to, changed, distance: Math.abs(from - to) });
      }
    }
    ranked.sort((left, right) => left.changed - right.changed || left.distance - right.distance);
    for (const { from, to } of ranked) {
      if (!this.kept.has(from) && this.sources[to] === undefined) this.pair(from, to);
    }
  }
}

function field(item: unknown, key: string): unknown {
  return isMembers(item) ? (member(item, key) ?? undefined) : undefined;
}

function identifies(key: string, items: unknown[]): boolean {
  const values = new Set(items.map((item) => field(item, key)));
  return values.size === items.length && !values.has(undefined);
}

function zip(left: number[], right: number[]): (readonly [number, number])[] {
  return left.slice(0, right.length).map((item, index) => [item, right[index] as number]);
}
