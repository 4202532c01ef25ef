import { buffer } from "node:stream/consumers";
import type { ClickHouse } from "../../../connector/engine/clickhouse/client.ts";
import type { TableName } from "../../../connector/engine/clickhouse/sql.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { SourceGapError } from "../../errors.ts";
import type { Tally } from "../../sources/source.ts";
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
}

const PARTS = ["joined", "tally", "rest"] as const;
const ID_BYTES = 16;
const BYTES_KEYS = new Set(["bytes", "meta"]);

/** The start of a segment's row. Its joined records are written straight after, since they are too many to copy. */
export function openRow(capacity: number): ByteWriter {
  const row = new ByteWriter(Math.ceil(capacity) + 2 ** 12);
  row.zeros(ID_BYTES);
  row.openCount(2 ** 31);
  return row;
}

/** Keeps segments until they are loaded, so that a batch can be made again without running the join again. */
export class Outbox {
  private constructor(private readonly table: JoinTable) {}

  static async open(server: ClickHouse, table: TableName): Promise<Outbox> {
    return new Outbox(await JoinTable.open(server, table, { joined: "String", tally: "String", rest: "String" }, true));
  }

  /** `row` is from `openRow`, and has the joined records. */
  write({ id, tally, joined, rest }: Segment, row: ByteWriter, beforeSend: () => void): Promise<void> {
    const deadLetters = tally.deadLetters.map(({ bytes, meta, ...letter }) => ({
      ...letter,
      bytes: bytes?.toString("base64"),
      meta: meta.toString("base64"),
    }));
    const note = Buffer.from(JSON.stringify({ ...tally, deadLetters, stored: undefined }));
    for (const [index, number] of id.entries()) row.view.setBigUint64(8 * index, BigInt(number), true);
    row.closeCount(ID_BYTES, joined.length);
    for (const part of [note, rest]) {
      row.varint(part.length);
      row.copyBytes(part);
    }
    return this.table.insert("", row.written(), beforeSend);
  }

  async read(id: SegmentId): Promise<Segment> {
    const { name, site } = this.table;
    const sizes = PARTS.map((part) => `reinterpretAsFixedString(toUInt32(length(${part})))`);
    const sql = `SELECT concat(${sizes}, ${PARTS}) FROM ${name} WHERE segment = ${id[0]} AND attempt = ${id[1]} LIMIT 1 FORMAT RawBLOB`;
    const bytes = await site.server.retrying(async () => buffer(await site.server.read(sql)));
    if (bytes.length === 0)
      throw new SourceGapError(
        `Joined records that were not loaded yet are gone from ${name}. To go on without them: scheduler seek NAME --to available`,
      );
    let at = 4 * PARTS.length;
    const [joined, note, rest] = PARTS.map((_, index) => {
      const start = at;
      at += bytes.readUInt32LE(4 * index);
      return bytes.subarray(start, at);
    });
    const tally = JSON.parse(note.toString(), (key, value) =>
      BYTES_KEYS.has(key) ? Buffer.from(value, "base64") : value,
    );
    return { id, tally, joined, rest };
  }

  async dropUpTo(segment: number): Promise<void> {
    const { table } = this;
    const found = await table.rows<{ number: string }>(
      `SELECT DISTINCT toString(segment) AS number FROM ${table.name} WHERE segment <= ${segment}`,
    );
    await table.alter(found.map(({ number }) => `DROP PARTITION ${number}`));
  }
}
