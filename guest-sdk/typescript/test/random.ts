// Seeded values for property tests.

export class Random {
  constructor(private state: number) {}

  /** From 0 up to but not including `bound`. */
  below(bound: number): number {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.state / 2 ** 32) * bound);
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  list<T>(most: number, item: (index: number) => T): T[] {
    return Array.from({ length: this.below(most + 1) }, (_, index) => item(index));
  }

  /** JSON with few distinct keys and values, so that they often collide. */
  json(depth: number, scalars: readonly unknown[]): unknown {
    const kind = depth === 0 ? 0 : this.below(3);
    if (kind === 0) return this.pick(scalars);
    if (kind === 1) return this.list(4, () => this.json(depth - 1, scalars));
    const key = () => this.pick(["name", "key", "a/b", "~", "", "0"]);
    return Object.fromEntries(this.list(4, () => [key(), this.json(depth - 1, scalars)]));
  }
}
