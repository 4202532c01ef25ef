import { once, setMaxListeners } from "node:events";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { Call } from "../commands/call.ts";
import { apply } from "../commands/manage.ts";
import { mayPass } from "../errors.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { watchLags } from "../runtime/lag.ts";
import { Supervisor } from "../runtime/supervisor.ts";
import { Intake } from "../sources/push/intake.ts";
import { isLoopback } from "./access.ts";
import type { Allowances } from "./allowances.ts";
import { buildApp } from "./app.ts";
import { serverFor } from "./http-server.ts";
import { GrpcPort } from "./ingest/grpc-port.ts";

export interface ServeOptions {
  address: string;
  port: number;
  grpcPort?: number;
  maxRuns: number;
  allowances: Allowances;
}

const STORE_RETRY_MS = 1000;

/** A worker may start while its store restarts. Says whether that came before the worker was told to stop. */
async function awaitStore({ host, signal }: Call): Promise<boolean> {
  for (let attempt = 0; !signal.aborted; attempt++) {
    try {
      return Boolean(await host.store());
    } catch (error) {
      if (!mayPass((error as Error).cause)) throw error;
      if (attempt % 30 === 0) host.log.warn(`${messageOf(error)}. It will be tried again.`);
      await sleep(STORE_RETRY_MS);
    }
  }
  return false;
}

/** Runs the saved pipelines, with those of `files`, until it is told to stop. */
export async function serve(call: Call, options: ServeOptions, files: PipelineFile[]): Promise<void> {
  const { host, signal } = call;
  const { address, port, grpcPort, maxRuns, allowances } = options;
  if (!isLoopback(address) && !host.environment.WEIR_API_TOKEN)
    throw new ConfigError(`To listen on ${address}, which other machines may reach, set WEIR_API_TOKEN.`);
  for (const file of files) await host.prepare(resolvePipeline(file).destination.clickhouse);
  if (!(await awaitStore(call))) return;
  setMaxListeners(0, signal);
  const intake = new Intake(host);
  const server = serverFor(buildApp(call, allowances, intake)).listen(port, address);
  await once(server, "listening").catch((error) => {
    throw new ConfigError(`Port ${port} of ${address} cannot be used (${error.code}). Choose another with --port.`);
  });
  const ending = new AbortController();
  try {
    const shown = address.includes(":") ? `[${address}]` : address;
    const grpc = new GrpcPort(host, intake, shown, ending.signal);
    for (const file of files) await apply(call, file);
    if (grpcPort === undefined) void grpc.openWhenNeeded();
    else await grpc.open(grpcPort);
    host.log.info(`Serving on http://${shown}:${(server.address() as AddressInfo).port}`);
    void watchLags(host, signal);
    await new Supervisor(host, Math.max(1, maxRuns)).run(signal);
  } finally {
    ending.abort();
    server.close().closeAllConnections();
  }
}
