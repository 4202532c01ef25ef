import { Readable } from "node:stream";
import pg from "pg";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";

const BLOCK_BYTES = 2 ** 18;
const BLOCKS_AHEAD = 4;

const newBlock = () => new ByteWriter(BLOCK_BYTES + 2 ** 13);

/** What a `COPY ... TO STDOUT` prints, in blocks of whole rows. Postgres sends each row as one message. */
export function copyOut(client: pg.Client, sql: string): AsyncIterable<Buffer> {
  const socket = client.connection.stream;
  const blocks = new Readable({ objectMode: true, highWaterMark: BLOCKS_AHEAD, read: () => void socket.resume() });
  let block = newBlock();
  const query = Object.assign(new pg.Query(sql), {
    handleCopyData({ chunk }: { chunk: Buffer }) {
      block.copyBytes(chunk);
      if (block.length < BLOCK_BYTES) return;
      if (!blocks.push(block.written())) socket.pause();
      block = newBlock();
    },
  });
  query.on("end", () => {
    socket.resume();
    blocks.push(block.written());
    blocks.push(null);
  });
  query.on("error", (error) => {
    socket.resume();
    blocks.destroy(error);
  });
  client.query(query);
  return blocks;
}
