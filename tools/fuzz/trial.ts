import { getHeapStatistics } from "node:v8";
import type { Target } from "./target.ts";

/** For buffers. The heap has a limit of its own, which ends the process. */
const ALLOWED_BYTES = { base: 2 ** 25, perByte: 1024 };

/** Faults of one `kind` are taken for the same. */
export interface Fault {
  kind: string;
  message: string;
}

function faultOf(error: unknown): Fault {
  const { name = "", message = String(error), stack = "" } = error as Error;
  const place = /^ +at .*\/dist\/(.*?)\)?$/m.exec(stack)?.[1];
  return { kind: `${name} at ${place}`, message: message.slice(0, 500) };
}

export async function tryInput(target: Target, input: Buffer): Promise<"taken" | "refused" | Fault> {
  const before = getHeapStatistics().external_memory;
  let outcome: "taken" | "refused" = "taken";
  try {
    await target.check(Buffer.from(input));
  } catch (error) {
    if (!target.refusals.some((refusal) => error instanceof refusal)) return faultOf(error);
    outcome = "refused";
  }
  const allocated = getHeapStatistics().external_memory - before;
  const isModest = allocated <= ALLOWED_BYTES.base + (target.reservedBytes ?? 0) + ALLOWED_BYTES.perByte * input.length;
  return isModest ? outcome : { kind: "allocation", message: `${allocated} bytes` };
}

/** Takes out of an input what its fault does not need. */
export async function shrink(input: Buffer, isFaulty: (input: Buffer) => Promise<boolean>): Promise<Buffer> {
  let shortest = input;
  let triesLeft = 2000;
  for (let size = input.length >> 1; size > 0; size >>= 1) {
    for (let at = 0; at < shortest.length && triesLeft-- > 0; ) {
      const shorter = Buffer.concat([shortest.subarray(0, at), shortest.subarray(at + size)]);
      if (await isFaulty(shorter)) shortest = shorter;
      else at += size;
    }
  }
  return shortest;
}
