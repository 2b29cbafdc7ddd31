// @ts-check
// As much of the protobuf wire format as the trace processor's RPC needs.

/** @typedef {Map<number, (bigint | Buffer)[]>} Message The values of each field, by its number. */

const VARINT = 0;
const FIXED_64 = 1;
const LENGTH_DELIMITED = 2;

/** @param {number} value */
function varint(value) {
  const bytes = [];
  let rest = value;
  for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) bytes.push((rest % 0x80) | 0x80);
  return Buffer.from([...bytes, rest]);
}

/**
 * @param {number} field
 * @param {number} value
 */
export function numberField(field, value) {
  return Buffer.concat([varint(field * 8 + VARINT), varint(value)]);
}

/**
 * @param {number} field
 * @param {Buffer} bytes
 */
export function bytesField(field, bytes) {
  return Buffer.concat([varint(field * 8 + LENGTH_DELIMITED), varint(bytes.length), bytes]);
}

export class Reader {
  #bytes;
  #at = 0;

  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  get isDone() {
    return this.#at >= this.#bytes.length;
  }

  /** @param {number} length */
  take(length) {
    this.#at += length;
    return this.#bytes.subarray(this.#at - length, this.#at);
  }

  varint() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.#bytes.readUInt8(this.#at++);
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }
}

/**
 * @param {Buffer} bytes
 * @returns {Message}
 */
export function decode(bytes) {
  /** @type {Message} */
  const message = new Map();
  const reader = new Reader(bytes);
  while (!reader.isDone) {
    const tag = Number(reader.varint());
    const [field, wireType] = [tag >> 3, tag & 7];
    const values = message.get(field) ?? [];
    message.set(field, values);
    if (wireType === VARINT) values.push(reader.varint());
    else if (wireType === LENGTH_DELIMITED) values.push(reader.take(Number(reader.varint())));
    else values.push(reader.take(wireType === FIXED_64 ? 8 : 4));
  }
  return message;
}

/**
 * Each value of a repeated string, bytes or message field.
 * @param {Message} message
 * @param {number} field
 */
export function repeated(message, field) {
  return (message.get(field) ?? []).filter((value) => typeof value !== "bigint");
}

/**
 * The bytes of a single or packed field, which are empty if it is absent.
 * @param {Message} message
 * @param {number} field
 */
export function bytesOf(message, field) {
  return Buffer.concat(repeated(message, field));
}
