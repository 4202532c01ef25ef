import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";
import type { Chunk, Origin } from "../../sources/source.ts";
import { copyMeta, endOf, Frame, offsetOf, partitionOf, recordEndOf, timeOf } from "./frame.ts";

const BYTES_MAX = 2 ** 19;

/** The first joined records of some frames. Each has the place and the meta of its left record. */
export class JoinedChunk implements Chunk {
  readonly isText = true;
  readonly isJoined = true;
  readonly count: number;
  readonly inputs: JsonInput[];
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly timesMs: Float64Array;
  readonly origin: Origin;
  /** How many bytes of the frames it has. */
  readonly size: number;

  /** `originOf` is given the byte at which each record's frame starts, and at which the last ends. */
  constructor(
    readonly stream: string,
    private readonly topic: string,
    frames: Buffer,
    originOf: (byteOf: (index: number) => number) => Origin,
  ) {
    const input = new JsonInput(frames);
    const { view } = input;
    const bounds = [0];
    for (let at = 0; at < Math.min(frames.length, BYTES_MAX); bounds.push(at)) at = endOf(view, at);
    this.count = bounds.length - 1;
    this.size = bounds[this.count];
    this.inputs = Array(this.count).fill(input);
    this.starts = new Int32Array(this.count);
    this.ends = new Int32Array(this.count);
    this.timesMs = new Float64Array(this.count);
    for (let index = 0; index < this.count; index++) {
      this.starts[index] = bounds[index] + Frame.Record;
      this.ends[index] = recordEndOf(view, bounds[index]);
      this.timesMs[index] = timeOf(view, bounds[index]);
    }
    this.origin = originOf((index) => bounds[index]);
  }

  private metaOf(index: number) {
    const { view } = this.inputs[index];
    const frame = this.starts[index] - Frame.Record;
    return {
      topic: this.topic,
      partition: partitionOf(view, frame),
      offset: offsetOf(view, frame),
      timestamp: this.timesMs[index],
    };
  }

  placeOf(index: number): string {
    const { topic, partition, offset } = this.metaOf(index);
    return `${topic}/${partition}/${offset}`;
  }

  writeMeta(index: number, out: ByteWriter): void {
    const start = out.length;
    copyMeta(this.inputs[index].view, this.starts[index] - Frame.Record, out);
    if (out.length === start) out.text(JSON.stringify(this.metaOf(index)));
  }
}
