// Kubernetes quantities, compared exactly.

const GRAMMAR = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,10}))?$/;
/** Each is a thousand times the one before. The space stands for no suffix. */
const DECIMAL_SUFFIXES = "num kMGTPE";
const BINARY_SUFFIXES = " KMGTPE";

/** An amount such as `100m`, `1.5Gi` or `1e3`. It compares by value, and prints as written. */
export class Quantity {
  private constructor(
    private readonly text: string,
    /** -1, 0 or 1. */
    private readonly sign: number,
    /** Decimal digits with no leading or trailing zero. */
    private readonly digits: string,
    /** The value is `0.digits` times ten to this power. */
    private readonly exponent: number,
  ) {}

  /** Manifests write quantities as text or as numbers. Throws if it is no quantity. */
  static parse(written: string | number | bigint): Quantity {
    const text = String(written).trim();
    const [, minus, whole = "", fraction = "", binary, decimal, power] = GRAMMAR.exec(text) ?? [];
    if (whole + fraction === "") {
      throw new Error(`${JSON.stringify(text)} is not a quantity, such as 500m or 1.5Gi`);
    }
    const kibis = BigInt(BINARY_SUFFIXES.indexOf(binary ?? " "));
    const tens = power ? Number(power) : 3 * DECIMAL_SUFFIXES.indexOf(decimal ?? " ") - 9;
    const digits = String(BigInt(whole + fraction) << (10n * kibis));
    if (digits === "0") return new Quantity(text, 0, "", 0);
    let significant = digits.length;
    while (digits[significant - 1] === "0") significant--;
    const exponent = digits.length - fraction.length + tens;
    return new Quantity(text, minus === "-" ? -1 : 1, digits.slice(0, significant), exponent);
  }

  /** Negative, zero or positive, as this is less than, equal to or greater than the other. */
  compare(other: Quantity): number {
    if (this.sign !== other.sign) return this.sign - other.sign;
    if (this.exponent !== other.exponent) return this.sign * (this.exponent - other.exponent);
    if (this.digits === other.digits) return 0;
    return this.digits < other.digits ? -this.sign : this.sign;
  }

  isZero(): boolean {
    return this.sign === 0;
  }

  isNegative(): boolean {
    return this.sign < 0;
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** TypeScript lets `<` compare two objects, which would compare their texts. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint === "number") throw new TypeError("compare quantities with `compare`");
    return this.text;
  }
}
