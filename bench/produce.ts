import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";

const OPTIONS = [
  "sticky.partitioning.linger.ms=0",
  "linger.ms=20",
  "max.in.flight=1",
  "message.max.bytes=2000000",
].flatMap((option) => ["-X", option]);

/** Sends each line as a message, or each piece before a `delimiter`. Returns how many bytes the lines had. */
export async function produce(
  broker: string,
  topic: string,
  lines: Iterable<string | Buffer> | AsyncIterable<string | Buffer>,
  delimiter = "\\n",
  codec = "none",
  more: string[] = [],
): Promise<number> {
  const kcat = spawn("kcat", ["-P", "-b", broker, "-t", topic, "-D", delimiter, "-z", codec, ...OPTIONS, ...more], {
    stdio: ["pipe", "inherit", "inherit"],
  });
  await Promise.all([pipeline(lines, kcat.stdin), once(kcat, "exit")]);
  return (kcat.stdin as Socket).bytesWritten;
}
