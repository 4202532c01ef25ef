import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { explain } from "../../connector/engine/clickhouse/errors.ts";
import { type AnswerOf, type InputOf, type Operation, perform } from "../commands/operations.ts";
import type { Control } from "../runtime/data-directory.ts";
import type { Host } from "../runtime/host.ts";
import { isSameToken } from "./token.ts";

interface Order {
  operation: Operation;
  input: InputOf<Operation>;
  databaseUrl: string;
}

/**
 * Runs commands for other processes, which cannot open the data directory while this one has it. Its token lies in that
 * directory, so only those who could open it may call.
 */
export class ControlServer {
  private readonly token = randomBytes(24).toString("hex");
  private readonly server = createServer({ requestTimeout: 0 });

  async listen(host: Host, stop: AbortSignal): Promise<Control> {
    this.server.on("request", (incoming, outgoing) => void this.answer(host, stop, incoming, outgoing));
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return { url: `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`, token: this.token };
  }

  private async answer(
    host: Host,
    stop: AbortSignal,
    incoming: IncomingMessage,
    outgoing: ServerResponse,
  ): Promise<void> {
    if (!isSameToken(incoming.headers.authorization, this.token)) {
      outgoing.writeHead(401, { connection: "close" }).end();
      return;
    }
    const leaving = new AbortController();
    outgoing.on("close", () => leaving.abort());
    try {
      const { operation, input, databaseUrl } = (await json(incoming)) as Order;
      if (databaseUrl !== (host.environment.DATABASE_URL ?? "") && operation !== "sql")
        throw new Error(
          "The data directory is in use by a process with another DATABASE_URL. Set the same, or another WEIR_DATA_DIR.",
        );
      outgoing.end(
        JSON.stringify({
          answer: await perform({ host, signal: AbortSignal.any([stop, leaving.signal]) }, operation, input),
        }),
      );
    } catch (error) {
      outgoing.end(JSON.stringify({ failure: explain(error) }));
    }
  }

  /** Waits for the commands that it is running. */
  async close(): Promise<void> {
    if (this.server.listening) await once(this.server.close(), "close");
  }
}

export async function handOver<Name extends Operation>(
  { url, token }: Control,
  operation: Name,
  input: InputOf<Name>,
  signal: AbortSignal,
): Promise<AnswerOf<Name>> {
  const order: Order = { operation, input, databaseUrl: process.env.DATABASE_URL ?? "" };
  const sent = request(url, { method: "POST", headers: { authorization: token }, agent: false, signal }).end(
    JSON.stringify(order),
  );
  const [reply] = await once(sent, "response");
  const { answer, failure } = (await json(reply)) as { answer: AnswerOf<Name>; failure?: string };
  if (failure !== undefined) throw new Error(failure);
  return answer;
}
