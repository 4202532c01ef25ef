import { setTimeout as sleep } from "node:timers/promises";
import { ConfigError } from "../../../spec/parse.ts";
import { SIGNALS } from "../../../spec/push.ts";
import type { Host } from "../../runtime/host.ts";
import type { Intake } from "../../sources/push/intake.ts";
import { listReceivers } from "../../store/queues.ts";

const DEFAULT_PORT = 4317;
const LOOK_MS = 1000;

/** Opens the port of OTLP over gRPC, until `stop`. `address` is as in a URL. */
export class GrpcPort {
  constructor(
    private readonly host: Host,
    private readonly intake: Intake,
    private readonly address: string,
    private readonly stop: AbortSignal,
  ) {}

  async open(wanted: number): Promise<void> {
    const { host, address, stop } = this;
    const { listenForGrpc } = await import("./grpc.ts");
    const { port, close } = await listenForGrpc(`${address}:${wanted}`, this.intake, host.environment).catch(() => {
      throw new ConfigError(`Port ${wanted} of ${address} cannot be used for gRPC. Choose another with --grpc-port.`);
    });
    if (stop.aborted) return close();
    stop.addEventListener("abort", close);
    host.log.info(`Taking OTLP over gRPC on ${address}:${port}`);
  }

  /** A collector on the same machine may have the default port, so it is left alone until a pipeline needs it. */
  async openWhenNeeded(): Promise<void> {
    const { host, stop } = this;
    for (let hasWarned = false; !stop.aborted; await sleep(LOOK_MS, undefined, { ref: false })) {
      try {
        if ((await listReceivers(await host.store(), SIGNALS)).length > 0) return await this.open(DEFAULT_PORT);
      } catch (error) {
        // The supervisor reports a store that fails.
        if (!(error instanceof ConfigError) || hasWarned) continue;
        host.log.warn(error.message);
        hasWarned = true;
      }
    }
  }
}
