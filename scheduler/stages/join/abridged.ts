// Most of a joined record's bytes are its left one's, which Kafka still has. The outbox is spared those.
import { ByteWriter, viewOf } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import type { KafkaChunk, KafkaRange } from "../../sources/kafka/kafka-chunk.ts";
import { FAR_FUTURE_MS } from "../../sources/kafka/partition-reader.ts";
import { bytesAt } from "../../sources/kept-chunk.ts";
import type { Chunk } from "../../sources/source.ts";
import { copyMeta, endOf, Frame, offsetOf, partitionOf, recordEndOf, timeOf } from "./frame.ts";

/** Where left records can be read again. */
export type LeftTopic = Pick<KafkaRange, "topicId">;

const TIME_BYTES = Frame.Clock - Frame.Time;
const PLACE_BYTES = Frame.Record - Frame.Offset;

const omittedOf = (view: DataView, at: number) => view.getInt32(at + Frame.Omitted, true);

/** Writes joined frames without their keys, their clocks, and the bytes that each says may be omitted. */
export function abridge(joined: Buffer, out: ByteWriter): void {
  const view = viewOf(joined);
  for (let at = 0; at < joined.length; at = endOf(view, at)) {
    out.copyWords(view, at + Frame.Time, TIME_BYTES);
    out.copyWords(view, at + Frame.Offset, PLACE_BYTES);
    out.copy(view, at + Frame.Record + omittedOf(view, at), recordEndOf(view, at));
    copyMeta(view, at, out);
  }
}

/** The frames at their full size, and where those with omissions lie, by partition and offset. */
function spreadOut(abridged: Buffer) {
  const view = viewOf(abridged);
  const out = new ByteWriter();
  const gaps = new Map<number, Map<number, number>>();
  for (let at = 0; at < abridged.length; ) {
    const frame = out.length;
    out.zeros(Frame.Time);
    out.copyWords(view, at, TIME_BYTES);
    out.zeros(Frame.Offset - Frame.Clock);
    out.copyWords(view, at + TIME_BYTES, PLACE_BYTES);
    const omitted = omittedOf(out.view, frame);
    out.claim(omitted);
    const start = at + TIME_BYTES + PLACE_BYTES;
    at = start + endOf(out.view, frame) - out.length;
    out.copyRange(view, start, at);
    if (omitted === 0) continue;
    const partition = partitionOf(out.view, frame);
    gaps.set(partition, (gaps.get(partition) ?? new Map()).set(offsetOf(out.view, frame), frame));
  }
  return { out, gaps };
}

/** Says whether the message has the size and the time of the frame's left record. */
function fill({ bytes, view }: ByteWriter, frame: number, message: Buffer | null, timeMs: number): boolean {
  const omitted = message?.subarray(message.indexOf(Char.OpenBrace), message.lastIndexOf(Char.CloseBrace));
  const aheadMs = timeMs - timeOf(view, frame);
  if (omitted?.length !== omittedOf(view, frame) || (aheadMs !== 0 && aheadMs <= FAR_FUTURE_MS)) return false;
  bytes.set(omitted, frame + Frame.Record);
  return true;
}

/** The joined frames as they were, and where those begin whose left records `reread` does not give. */
export async function restore(
  abridged: Buffer,
  { topicId }: LeftTopic,
  reread: (ranges: KafkaRange[]) => AsyncIterable<Chunk>,
): Promise<{ joined: Buffer; lost: number[] }> {
  const { out, gaps } = spreadOut(abridged);
  const spans = [...gaps].map(([partition, frames]): KafkaRange["spans"][0] => {
    const offsets = [...frames.keys()];
    return [partition, offsets[0], offsets[offsets.length - 1] + 1];
  });
  for await (const chunk of reread([{ topicId, spans }]) as AsyncIterable<KafkaChunk>) {
    for (let index = 0; index < chunk.count; index++) {
      const frames = gaps.get(chunk.partitions[index]);
      const frame = frames?.get(chunk.offsets[index]);
      if (frame !== undefined && fill(out, frame, bytesAt(chunk.originals ?? chunk, index), chunk.timesMs[index]))
        frames?.delete(chunk.offsets[index]);
    }
  }
  return { joined: out.written(), lost: [...gaps.values()].flatMap((frames) => [...frames.values()]) };
}
