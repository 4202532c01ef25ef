import { isUtf8 } from "node:buffer";
import { HttpError } from "../../errors.ts";
import type { Block } from "../block-chunk.ts";
import { FileError } from "../files/decoder.ts";
import { splitWhole } from "../files/json-splitters.ts";
import { tooLarge } from "./limits.ts";

const RECORDS_MAX = 1_000_000;

/** The events in the body of a request to an `http` source. */
export function splitBody(body: Buffer): Block {
  // Fluent Bit sends MessagePack unless it is told otherwise. Its bytes would be cut at random, and acknowledged.
  if (!/^\s*[[{]/.test(body.toString("utf8", 0, 1024)) && !isUtf8(body))
    throw new HttpError(400, "The body is not text. Send JSON or JSON Lines, in UTF-8.");
  try {
    const block = splitWhole(body);
    if (block.starts.length > RECORDS_MAX) throw tooLarge("a million events");
    return block;
  } catch (error) {
    throw error instanceof FileError
      ? new HttpError(400, `The body cannot be split into events: ${error.message}.`)
      : error;
  }
}
