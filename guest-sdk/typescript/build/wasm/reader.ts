// Reads the primitives of WebAssembly's binary format.

export class Reader {
  position = 0;

  constructor(readonly bytes: Uint8Array) {}

  get isAtEnd(): boolean {
    return this.position >= this.bytes.length;
  }

  byte(): number {
    const byte = this.bytes[this.position++];
    if (byte === undefined) throw new Error("the module ends too soon");
    return byte;
  }

  /** An unsigned LEB128. It also passes over a signed one. */
  number(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  /** Bytes that follow their length. */
  sized(): Uint8Array {
    const length = this.number();
    this.position += length;
    return this.bytes.subarray(this.position - length, this.position);
  }

  name(): string {
    return Buffer.from(this.sized()).toString();
  }

  vector<T>(item: () => T): T[] {
    return Array.from({ length: this.number() }, item);
  }

  /** The bytes that `read` passes over. */
  span(read: () => void): Uint8Array {
    const start = this.position;
    read();
    return this.bytes.subarray(start, this.position);
  }

  expect(byte: number, what: string): void {
    if (this.byte() !== byte) throw new Error(`the linker takes only ${what}`);
  }
}
