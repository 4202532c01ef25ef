import { fstatSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";

// `process.stdin` makes a new buffer for each 64 kB, and collecting those took a sixth of a sync's CPU time.
const newBuffer = () => Buffer.allocUnsafe(2 ** 18);

async function* readFile(): AsyncGenerator<Buffer> {
  const buffer = newBuffer();
  for (let length = readSync(0, buffer); length > 0; length = readSync(0, buffer)) {
    yield buffer.subarray(0, length);
    await setImmediate();
  }
}

/** A pipe can stay silent for hours, and batches must be stored meanwhile, so its reads do not block. */
async function* readPipe(): AsyncGenerator<Buffer> {
  const buffers = [newBuffer(), newBuffer()];
  const arrivals: (Buffer | Error | "end")[] = [];
  let turn = 0;
  let wake: (() => void) | undefined;
  /** Says whether to read on: while the consumer is busy with one buffer, only the other may be filled. */
  const arrive = (arrival: (typeof arrivals)[number]) => {
    arrivals.push(arrival);
    const isAwaited = wake !== undefined;
    wake?.();
    wake = undefined;
    return isAwaited;
  };
  const callback = (length: number) => arrive(buffers[turn++ % 2].subarray(0, length));
  const options = { fd: 0, writable: false, onread: { buffer: () => buffers[turn % 2], callback } };
  const socket = new Socket(options).on("end", () => arrive("end")).on("error", arrive);
  for (;;) {
    if (arrivals.length === 0) {
      socket.resume();
      await new Promise<void>((resolve) => (wake = resolve));
    }
    const [arrival] = arrivals.splice(0, 1);
    if (arrival === "end") return;
    if (arrival instanceof Error) throw arrival;
    yield arrival;
  }
}

/** The bytes of stdin. Each buffer is good only until the next is asked for. */
export function readStdin(): AsyncIterable<Buffer> {
  const stdin = fstatSync(0);
  if (stdin.isFile()) return readFile();
  return stdin.isFIFO() || stdin.isSocket() ? readPipe() : process.stdin;
}
