import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const HOST = "127.0.0.1";

type Verdict = "cut" | undefined;
/** Sees what a client sends, and may return a function to hear the next reply. Either can cut the connection. */
export type Watch = (sent: string) => Verdict | (() => Verdict);

/** A client's connection, and the one to the server that goes with it. */
export class Link {
  private isSilent = false;

  constructor(
    private readonly client: Socket,
    private readonly server: Socket,
    relay: Relay,
  ) {
    let onReply: ReturnType<Watch>;
    this.carry(client, server, relay, (bytes) => {
      const sent = bytes.toString("latin1");
      onReply = relay.watch(sent);
      if (onReply === "cut") return "cut";
      return relay.rewrite ? Buffer.from(relay.rewrite(sent), "latin1") : bytes;
    });
    this.carry(server, client, relay, (bytes) => {
      const hear = onReply;
      onReply = undefined;
      return typeof hear === "function" && hear() === "cut" ? "cut" : bytes;
    });
  }

  private carry(from: Socket, to: Socket, relay: Relay, judge: (bytes: Buffer) => Buffer | "cut"): void {
    let turn: Promise<unknown> = Promise.resolve();
    const inOrder = (action: () => void) => {
      const due = relay.delayMs > 0 && sleep(relay.delayMs);
      turn = Promise.all([turn, due]).then(() => this.isSilent || action());
    };
    from.setNoDelay().on("error", () => {});
    from.on("close", () => inOrder(() => to.end()));
    from.on("data", (bytes) => {
      if (this.isSilent) return;
      const onward = judge(bytes);
      if (onward === "cut") this.cut();
      else inOrder(() => to.write(onward));
    });
  }

  cut(): void {
    this.client.destroy();
    this.server.destroy();
  }

  /** Makes it half-open for good: nothing passes, and neither end learns that the other has closed. */
  silence(serverWaitsMs: number): void {
    this.isSilent = true;
    setTimeout(() => this.server.destroy(), serverWaitsMs).unref();
  }
}

/** Passes a TCP server's bytes on, on loopback, until it is told to break. */
export class Relay {
  readonly links = new Set<Link>();
  /** Added in each direction. */
  delayMs = 0;
  watch: Watch = () => undefined;
  /** Changes what a client sends. */
  rewrite: ((sent: string) => string) | undefined;
  private readonly listener = createServer((client) => {
    const link = new Link(client, connect(this.targetPort, HOST), this);
    this.links.add(link);
    client.on("close", () => this.links.delete(link));
  });

  private constructor(private readonly targetPort: number) {}

  static async to(targetPort: number | string, ownPort = 0): Promise<Relay> {
    const relay = new Relay(Number(targetPort));
    await once(relay.listener.listen(ownPort, HOST), "listening");
    return relay;
  }

  get port(): string {
    return String((this.listener.address() as AddressInfo).port);
  }

  cut(): void {
    for (const link of this.links) link.cut();
  }

  close(): void {
    this.listener.close();
    this.cut();
  }
}
