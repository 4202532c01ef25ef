import type { Socket } from "node:net";

type Done = (error?: Error | null) => void;

/**
 * Lets nothing out of `socket` once `guard` throws, however long the process has stood still.
 *
 * A write can wait in the process, to connect or for room, and would go on unasked. So its last byte follows alone, once
 * the system has the rest: the server acts on no request that lacks one.
 */
export function guardWrites(socket: Socket, guard: () => void): void {
  const write = socket._write.bind(socket);
  const writeGuarded = (bytes: Buffer, done: Done) => {
    try {
      guard();
    } catch (error) {
      return done(error as Error);
    }
    write(bytes, "buffer" as BufferEncoding, done);
  };
  socket._writev = undefined;
  socket._write = (chunk: Buffer | string, encoding, done) => {
    const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
    writeGuarded(bytes.subarray(0, -1), (error) => (error ? done(error) : writeGuarded(bytes.subarray(-1), done)));
  };
}
