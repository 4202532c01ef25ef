import { buffer } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import type { ClickHouse } from "../../../connector/engine/clickhouse/client.ts";
import type { TableName } from "../../../connector/engine/clickhouse/sql.ts";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { SourceGapError } from "../../errors.ts";
import type { KafkaSource } from "../../sources/kafka/kafka-source.ts";
import type { Tally } from "../../sources/source.ts";
import { readerOf } from "../../sources/spool.ts";
import { abridge, type LeftTopic, restore } from "./abridged.ts";
import { JoinTable } from "./join-table.ts";

/** Segments are numbered in order. One that was not committed is made again, under a higher attempt. */
export type SegmentId = [segment: number, attempt: number];

/** What one step of a join has given. */
export interface Segment {
  id: SegmentId;
  tally: Tally;
  joined: Buffer;
  /** The frames of its round that it had no room for. */
  rest: Buffer;
  /** If it is set, the joined records are stored abridged. */
  leftTopic?: LeftTopic;
}

const BYTES_KEYS = new Set(["bytes", "meta"]);
const SIZE_BYTES = 5;

/** A row has several segments in one string: of each its number, and its tally, joined records and rest after their sizes. */
export function addToRow({ id, tally, joined, rest, leftTopic }: Segment, row: ByteWriter): void {
  const deadLetters = tally.deadLetters.map(({ bytes, meta, ...letter }) => ({
    ...letter,
    bytes: bytes?.toString("base64"),
    meta: meta.toString("base64"),
  }));
  if (row.length === 0) row.openCount(2 ** 31);
  row.int64(id[0]);
  const addPart = (write: () => void) => {
    const at = row.claim(4);
    write();
    row.view.setInt32(at, row.length - at - 4, true);
  };
  addPart(() => row.text(JSON.stringify({ ...tally, deadLetters, leftTopic })));
  addPart(() => (leftTopic ? abridge(joined, row) : row.copyBytes(joined)));
  addPart(() => row.copyBytes(rest));
}

function segmentsIn(bytes: Buffer, attempt: number): Segment[] {
  const segments: Segment[] = [];
  const { hasMore, take } = readerOf(bytes);
  while (hasMore()) {
    const id: SegmentId = [Number(take(8).readBigUInt64LE()), attempt];
    const [note, joined, rest] = [0, 1, 2].map(() => take(take(4).readUInt32LE()));
    const { leftTopic, ...tally } = JSON.parse(note.toString(), (key, value) =>
      BYTES_KEYS.has(key) ? Buffer.from(value, "base64") : value,
    );
    segments.push({ id, tally, joined, rest, leftTopic });
  }
  return segments;
}

/** Keeps segments until they are loaded, so that a batch can be made again without running the join again. */
export class Outbox {
  private lastRead: Segment[] = [];

  private constructor(
    private readonly table: JoinTable,
    private readonly left: KafkaSource,
  ) {}

  static async open(server: ClickHouse, table: TableName, left: KafkaSource): Promise<Outbox> {
    return new Outbox(await JoinTable.open(server, table, { segments: "String" }, true), left);
  }

  /** A row is filed under its last segment. */
  write(last: SegmentId, row: ByteWriter): Promise<void> {
    row.closeCount(0, row.length - SIZE_BYTES);
    for (const number of last) row.int64(number);
    return this.table.insert("(segments, segment, attempt)", row.written());
  }

  async read(id: SegmentId): Promise<Segment> {
    const segment = await this.find(id);
    if (!segment.leftTopic) return segment;
    const { joined, lost } = await restore(segment.joined, segment.leftTopic, (ranges) =>
      this.left.replay(ranges, undefined),
    );
    if (lost.length > 0)
      throw new SourceGapError(
        "The left topic no longer gives the records of the batch that was in flight. To finish it with what is left: scheduler seek NAME --to available",
      );
    return Object.assign(segment, { joined, leftTopic: undefined });
  }

  /** With where those of its frames begin whose left records Kafka has lost. `leftEnd` is a position after them. */
  async salvage(id: SegmentId, leftEnd: unknown): Promise<Segment & { lost: number[] }> {
    const segment = await this.find(id);
    const { joined, leftTopic } = segment;
    const rest =
      leftTopic && (await restore(joined, leftTopic, (ranges) => this.left.salvage(ranges, undefined, leftEnd)));
    return { ...segment, lost: [], ...rest };
  }

  /** Its whole copy, if it has one. That of a later segment may be filed before its own row. */
  private async find(id: SegmentId): Promise<Segment> {
    const { name, site } = this.table;
    const from = `FROM ${name} WHERE attempt = ${id[1]} AND segment`;
    const copies = () => this.lastRead.filter((segment) => isDeepStrictEqual(segment.id, id));
    for (let first = id[0]; copies().length === 0; ) {
      const sql = `SELECT segments ${from} = (SELECT minOrNull(segment) ${from} >= ${first}) FORMAT RawBLOB`;
      const rows = await site.server.retrying(async () => buffer(await site.server.read(sql)));
      // An abridged copy of an earlier segment would hide its whole one.
      this.lastRead = segmentsIn(rows, id[1]).filter((segment) => segment.id[0] >= id[0]);
      if (this.lastRead.length === 0)
        throw new SourceGapError(
          `Joined records that were not loaded yet are gone from ${name}. To go on without them: scheduler seek NAME --to available`,
        );
      first = this.lastRead.reduce((last, { id }) => Math.max(last, id[0]), first) + 1;
    }
    return copies().find(({ leftTopic }) => !leftTopic) ?? copies()[0];
  }

  async dropUpTo(segment: number): Promise<void> {
    const { table } = this;
    const found = await table.rows<{ number: string }>(
      `SELECT DISTINCT toString(segment) AS number FROM ${table.name} WHERE segment <= ${segment}`,
    );
    await table.alter(found.map(({ number }) => `DROP PARTITION ${number}`));
  }
}
