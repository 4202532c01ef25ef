// A thread that turns lines into rows. It leaves states, traces and faults to the main thread, which meets them in order.
import { isUtf8 } from "node:buffer";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { JsonInput, JsonSyntaxError } from "../../engine/records/json-input.ts";
import { RowBatch } from "../../engine/records/row-batch.ts";
import { RowIds } from "../../engine/records/row-ids.ts";
import { Envelope, MessageError, MessageType } from "../envelope.ts";
import { type RecordPlan, RecordWriter, type Rows } from "../record-writer.ts";
import { bufferOf, type Encoded, type Job, NO_STREAM, share } from "./job.ts";

const port = parentPort as MessagePort;
const batch = new RowBatch([]);
// The main thread replaces these ids, but a row with no key also keeps its first one, to stay apart from others.
const ids = new RowIds();
ids.startBatch();

const rows: Rows = {
  rowCount: 0,
  out: batch.out,
  claims: batch.claims,
  beginRow() {
    ids.write(batch.out);
    return batch.out;
  },
  endRow: () => batch.endRow(),
};
const writers = (workerData as RecordPlan[]).map((plan) => new RecordWriter(plan, () => rows));
const places = new Map(writers.map((writer, place) => [writer, place]));
const envelope = new Envelope(writers);

function encodeLines(input: JsonInput, starts: number[], streams: number[]): void {
  let writer: RecordWriter | undefined;
  let place = NO_STREAM;
  for (let start = 0; start < input.end; ) {
    start = envelope.read(input, start) + 1;
    starts.push(start);
    if (envelope.lastType !== MessageType.Record) {
      batch.endRow();
      streams.push(NO_STREAM);
      continue;
    }
    if (envelope.previous !== writer) {
      writer = envelope.previous as RecordWriter;
      place = places.get(writer) as number;
    }
    streams.push(place);
  }
}

function encode(job: Job): Encoded {
  const lines = bufferOf(job.lines);
  const starts = [0];
  const streams: number[] = [];
  batch.clear();
  for (const { encoder } of writers) encoder.keyless = 0;
  try {
    if (isUtf8(lines)) encodeLines(new JsonInput(lines, true), starts, streams);
  } catch (error) {
    if (!(error instanceof JsonSyntaxError || error instanceof MessageError)) throw error;
  }
  return {
    rows: share([batch.out.written()], job.room),
    bounds: batch.bounds.slice(0, streams.length + 1),
    streams: new Int32Array(streams),
    starts: new Int32Array(starts),
    keyless: new Int32Array(writers.map(({ encoder }) => encoder.keyless)),
  };
}

port.on("message", (job: Job) => port.postMessage(encode(job)));
