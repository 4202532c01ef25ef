import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import express from "express";
import { ConfigError } from "../../spec/parse.ts";
import type { PipelineFile } from "../pipeline-file.ts";
import { resolvePipeline } from "../pipeline-file.ts";
import { Supervisor } from "../runtime/supervisor.ts";
import type { Call } from "./call.ts";
import { apply } from "./manage.ts";

const HOST = "127.0.0.1";

/** Runs the saved pipelines, with those of `files`, until it is told to stop. */
export async function serve(
  call: Call,
  { port, maxRuns }: { port: number; maxRuns: number },
  files: PipelineFile[],
): Promise<void> {
  const { host, signal } = call;
  for (const file of files) await host.prepare(resolvePipeline(file).destination.clickhouse);
  await host.store();
  const supervisor = new Supervisor(host, Math.max(1, maxRuns));
  const app = express().disable("x-powered-by");
  app.get("/healthz", (_request, response) => {
    response
      .status(supervisor.storeFault ? 503 : 200)
      .json({ status: supervisor.storeFault ? "the store does not answer" : "ok" });
  });
  const server = createServer(app).listen(port, HOST);
  await once(server, "listening").catch((error) => {
    throw new ConfigError(`Port ${port} cannot be used (${error.code}). Choose another with --port.`);
  });
  try {
    for (const file of files) await apply(call, file);
    host.log.info(`Serving on http://${HOST}:${(server.address() as AddressInfo).port}`);
    await supervisor.run(signal);
  } finally {
    server.close().closeAllConnections();
  }
}
