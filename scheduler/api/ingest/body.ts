import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { HttpError } from "../../errors.ts";
import type { MemoryShare } from "../../sources/push/budget.ts";
import { BODY_BYTES_MAX, tooLarge } from "../../sources/push/limits.ts";

const INFLATE_STEP_BYTES = 256 * 1024;

const bodyTooLarge = () => tooLarge("16 MiB, as sent or unpacked");

/** On a refusal it leaves the stream running: to destroy a request would close its socket before the answer. */
function collect(stream: Readable, share: MemoryShare): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const pieces: Buffer[] = [];
    let size = 0;
    function finish(): void {
      const body = share.borrow(size);
      let at = 0;
      for (const piece of pieces.splice(0)) at += piece.copy(body, at);
      resolve(body);
    }
    function take(piece: Buffer): void {
      try {
        size += piece.length;
        if (size > BODY_BYTES_MAX) throw bodyTooLarge();
        share.hold(piece.length);
        pieces.push(piece);
      } catch (error) {
        refuse(error);
      }
    }
    function refuse(error: unknown): void {
      stream.off("data", take).off("end", finish);
      pieces.length = 0;
      reject(error);
    }
    share.onEviction = refuse;
    const fail = ({ message }: Error) => reject(new HttpError(400, `The body cannot be read: ${message}.`));
    if (stream.destroyed) fail(new Error("its sender has left"));
    stream.on("data", take).on("end", finish).on("error", fail);
  });
}

/** gzip is known by its first bytes, which neither JSON nor protobuf begins with. */
export async function readBody(request: IncomingMessage, share: MemoryShare): Promise<Buffer> {
  const { "content-length": length, "content-encoding": encoding = "" } = request.headers;
  if (Number(length) > BODY_BYTES_MAX) throw bodyTooLarge();
  if (!/^(|identity|(x-)?gzip)$/i.test(encoding)) throw new HttpError(415, "Send the body plain, or with gzip.");
  const body = await collect(request, share);
  if (body[0] !== 0x1f || body[1] !== 0x8b) return body;
  const inflater = createGunzip({ chunkSize: INFLATE_STEP_BYTES }).end(body);
  return collect(inflater, share).finally(() => inflater.destroy());
}
