// @ts-check
// Runs SQL on a Chrome or Perfetto trace with Perfetto's own trace processor, for the tests of the exports.
//
//     node tools/perfetto/query.mjs TRACE SQL...    prints one JSON array of rows for each query
//     node tools/perfetto/query.mjs --install       only fetches the trace processor
//
// Integers beyond 2^53 are printed as strings. The trace processor loads empty, unbalanced and cut files without
// complaint, so assert counts, depths and durations.

import fs from "node:fs";

import { install, start } from "./engine.mjs";
import { Reader, bytesField, bytesOf, decode, numberField, repeated } from "./protobuf.mjs";

/** @typedef {import("./protobuf.mjs").Message} Message */
/** @typedef {number | string | null} Cell */
/** @typedef {{ method: number, result: number, error: number }} Method */

// The numbers are those of protos/perfetto/trace_processor/trace_processor.proto.
const RPC = { stream: 1, sequence: 1, request: 2, fatalError: 5, traceData: 101, queryArguments: 103, sql: 1 };
const APPEND = { method: 1, result: 201, error: 2 };
const FINALIZE = { method: 2, result: 212, error: 1 };
const QUERY = { method: 3, result: 203, error: 2 };
const RESULT = { columns: 1, batches: 3 };
const BATCH = { types: 1, integers: 2, floats: 3, blobs: 4, strings: 5 };
const CELL = { integer: 2, float: 3, string: 4, blob: 5 };

class TraceProcessor {
  #send;
  #sequence = 0;

  /** @param {(request: Buffer) => Buffer} send */
  constructor(send) {
    this.#send = send;
  }

  /**
   * @param {Method} method
   * @param {Buffer[]} fields
   * @returns {Message[]} The result, in one or more pieces.
   */
  #call({ method, result, error }, ...fields) {
    const request = [numberField(RPC.sequence, this.#sequence++), numberField(RPC.request, method), ...fields];
    const replies = repeated(decode(this.#send(bytesField(RPC.stream, Buffer.concat(request)))), RPC.stream);
    return replies.map(decode).map((reply) => {
      const piece = decode(bytesOf(reply, result));
      const complaint = Buffer.concat([bytesOf(reply, RPC.fatalError), bytesOf(piece, error)]).toString();
      if (complaint) throw new Error(complaint);
      return piece;
    });
  }

  /** @param {string} trace */
  async load(trace) {
    /** @type {AsyncIterable<Buffer>} */
    const chunks = fs.createReadStream(trace, { highWaterMark: 8 << 20 });
    for await (const chunk of chunks) this.#call(APPEND, bytesField(RPC.traceData, chunk));
    this.#call(FINALIZE);
  }

  /** @param {string} sql */
  query(sql) {
    const pieces = this.#call(QUERY, bytesField(RPC.queryArguments, bytesField(RPC.sql, Buffer.from(sql))));
    const columns = pieces.flatMap((piece) => repeated(piece, RESULT.columns)).map(String);
    const cells = pieces.flatMap((piece) => repeated(piece, RESULT.batches).map(decode)).flatMap(cellsOf);
    return Array.from({ length: cells.length / columns.length }, (_, row) =>
      Object.fromEntries(columns.map((name, column) => [name, cells[row * columns.length + column]])),
    );
  }
}

/**
 * A batch lists its cells' types in order, and keeps the values of each type together.
 * @param {Message} batch
 * @returns {Cell[]}
 */
function cellsOf(batch) {
  const integers = new Reader(bytesOf(batch, BATCH.integers));
  const floats = new Reader(bytesOf(batch, BATCH.floats));
  const strings = bytesOf(batch, BATCH.strings).toString().split("\0").reverse();
  const blobs = repeated(batch, BATCH.blobs).reverse();
  return Array.from(bytesOf(batch, BATCH.types), (type) => {
    switch (type) {
      case CELL.integer: {
        const value = BigInt.asIntN(64, integers.varint());
        return Number.isSafeInteger(Number(value)) ? Number(value) : value.toString();
      }
      case CELL.float:
        return floats.take(8).readDoubleLE();
      case CELL.string:
        return strings.pop() ?? null;
      case CELL.blob:
        return blobs.pop()?.toString("hex") ?? null;
      default:
        return null;
    }
  });
}

const [trace, ...queries] = process.argv.slice(2);
if (trace === "--install") {
  install();
} else if (trace === undefined || queries.length === 0) {
  console.error("usage: query.mjs TRACE SQL... | query.mjs --install");
  process.exitCode = 2;
} else {
  const processor = new TraceProcessor(await start(install()));
  await processor.load(trace);
  for (const sql of queries) console.log(JSON.stringify(processor.query(sql)));
}
