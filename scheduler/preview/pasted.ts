import { messageOf } from "../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../spec/parse.ts";
import { splitWhole } from "../sources/files/json-splitters.ts";
import { KeptChunk } from "../sources/kept-chunk.ts";

/** Records that a person has pasted, in any form that a JSON file may have. They stand as if in a topic. */
export function pastedChunk(stream: string, text: string): KeptChunk | undefined {
  const bytes = Buffer.from(text);
  try {
    const { starts, ends } = splitWhole(bytes);
    const nowMs = Date.now();
    const records = starts.map((start, ordinal) => ({
      ...{ stream, ordinal, position: `pasted/0/${ordinal}`, timeMs: nowMs, readMs: nowMs },
      bytes: bytes.subarray(start, ends[ordinal]),
      meta: Buffer.from("{}"),
    }));
    return records.length > 0 ? new KeptChunk(records) : undefined;
  } catch (error) {
    throw ConfigError.at(["samples", stream], `cannot be read: ${messageOf(error)}`);
  }
}
