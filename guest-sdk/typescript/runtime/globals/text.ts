// TextEncoder and TextDecoder, for UTF-8 only.

const UTF8_LABELS = ["utf-8", "utf8", "unicode-1-1-utf-8"];
const REPLACEMENT = "\ufffd";
const BYTE_ORDER_MARK = "\ufeff";

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Uint8Array {
    // The engine's own encoder is far quicker than a loop. It gives one character for each byte.
    const binary = unescape(encodeURIComponent(String(text).toWellFormed()));
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    return bytes;
  }

  encodeInto(text: string, destination: Uint8Array): { read: number; written: number } {
    let read = 0;
    let written = 0;
    for (const character of text) {
      const bytes = this.encode(character);
      if (written + bytes.length > destination.length) break;
      destination.set(bytes, written);
      read += character.length;
      written += bytes.length;
    }
    return { read, written };
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  /** The start of a character that the last chunk of a stream cut short. */
  #pending: number[] = [];
  #isAtStart = true;

  constructor(label = "utf-8", options: { fatal?: boolean; ignoreBOM?: boolean } = {}) {
    if (!UTF8_LABELS.includes(label.trim().toLowerCase())) {
      throw new RangeError(`a policy's TextDecoder reads only UTF-8, and not ${label}`);
    }
    this.fatal = Boolean(options.fatal);
    this.ignoreBOM = Boolean(options.ignoreBOM);
  }

  decode(input: ArrayBuffer | ArrayBufferView = new Uint8Array(), { stream = false } = {}): string {
    const chunk = ArrayBuffer.isView(input)
      ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
      : new Uint8Array(input);
    const bytes = this.#pending.length === 0 ? chunk : [...this.#pending.splice(0), ...chunk];
    let text = "";
    let at = 0;
    while (at < bytes.length) {
      const { codePoint, length, isCutShort } = readCharacter(bytes, at);
      if (isCutShort && stream) this.#pending = [...bytes.slice(at)];
      else if (codePoint !== undefined) text += String.fromCodePoint(codePoint);
      else if (this.fatal) throw new TypeError("the bytes are not valid UTF-8");
      else text += REPLACEMENT;
      at += length;
    }
    const hasMark = this.#isAtStart && !this.ignoreBOM && text.startsWith(BYTE_ORDER_MARK);
    this.#isAtStart = !stream || (this.#isAtStart && text === "");
    return hasMark ? text.slice(1) : text;
  }
}

/** Without a code point, `length` bytes make one error. */
function readCharacter(
  bytes: ArrayLike<number>,
  start: number,
): { length: number; codePoint?: number; isCutShort?: boolean } {
  const lead = bytes[start] as number;
  if (lead < 0x80) return { length: 1, codePoint: lead };
  if (lead < 0xc2 || lead > 0xf4) return { length: 1 };
  const size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  let lowest = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
  let highest = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
  let codePoint = lead & (0x7f >> size);
  for (let length = 1; length < size; length++) {
    const byte = bytes[start + length];
    if (byte === undefined) return { length, isCutShort: true };
    if (byte < lowest || byte > highest) return { length };
    codePoint = (codePoint << 6) | (byte & 0x3f);
    lowest = 0x80;
    highest = 0xbf;
  }
  return { length: size, codePoint };
}
