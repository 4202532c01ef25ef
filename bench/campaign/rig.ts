import { execFile } from "node:child_process";
import { appendFileSync } from "node:fs";
import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import pRetry from "p-retry";
import { freePort } from "../../connector/engine/clickhouse/embedded.ts";
import { openPostgres } from "../../scheduler/store/open.ts";
import { startServer } from "../../tools/clickhouse.ts";
import { Relay } from "../../tools/relay.ts";
import { startKafka, startPostgres } from "../../tools/servers.ts";
import { SCHEDULER } from "../stand.ts";
import { FIRST_SETTINGS, pipelineFile, type Settings, type Subject } from "./pipelines.ts";
import { Worker } from "./worker.ts";

const WORKERS = 3;
const PROGRAM = fileURLToPath(new URL(`../${SCHEDULER}`, import.meta.url));

export const persistently = <Result>(action: () => Promise<Result>) =>
  pRetry(action, { retries: 60, minTimeout: 500, factor: 1 });

/** Clients of the first listener are sent to the relay. The second is the producer's. */
async function startRelayedKafka() {
  const [relayPort, directPort] = [await freePort(), await freePort()];
  const directBroker = `127.0.0.1:${directPort}`;
  const server = await startKafka(
    [
      `advertised.listeners=PLAINTEXT://127.0.0.1:${relayPort},DIRECT://${directBroker}`,
      "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT",
      "inter.broker.listener.name=DIRECT",
    ],
    ["--listener", `DIRECT:${directPort}`],
  );
  const relay = await Relay.to(server.broker.split(":")[1], relayPort);
  return { ...server, relay, directBroker, broker: `127.0.0.1:${relayPort}` };
}

/** The servers and the workers. The campaign's own requests pass no relay. */
export async function openRig() {
  const directory = await mkdtemp(join(tmpdir(), "weir-campaign-"));
  const [clickhouse, postgres, kafka] = await Promise.all([startServer(), startPostgres(), startRelayedKafka()]);
  const environment = {
    DATABASE_URL: postgres.url,
    CLICKHOUSE_PORT: clickhouse.connection.port,
    WEIR_SECRET_KEY: "campaign",
    WEIR_DATA_DIR: directory,
  };
  const workers = await Promise.all(
    Array.from({ length: WORKERS }, (_, index) => Worker.open(`worker-${index + 1}`, directory, environment)),
  );
  const store = await openPostgres(postgres.url);
  const settings = new Map<Subject, Settings>();

  /** Runs one of the scheduler's commands, once the store answers. */
  async function command<Answer>(...args: string[]): Promise<Answer> {
    const options = { env: { ...process.env, ...environment } };
    const run = () => promisify(execFile)(process.execPath, [PROGRAM, ...args, "--json"], options);
    return JSON.parse((await persistently(run)).stdout);
  }

  return {
    ...{ directory, clickhouse, postgres, kafka, workers, store, command },
    note: (text: string) => appendFileSync(join(directory, "faults.log"), `${new Date().toISOString()} ${text}\n`),
    async apply(subject: Subject, change?: (before: Settings) => Partial<Settings>): Promise<void> {
      const before = settings.get(subject) ?? FIRST_SETTINGS;
      const changed = { ...before, ...change?.(before) };
      settings.set(subject, changed);
      const connection = { ...clickhouse.connection, port: `\${CLICKHOUSE_PORT}`, timeouts: { request: "5s" } };
      const path = join(directory, `${subject.name}.json`);
      await writeFile(path, JSON.stringify(pipelineFile(subject, changed, kafka.broker, connection)));
      await command("apply", path);
    },
    async close(): Promise<void> {
      await Promise.all([store.destroy(), ...workers.map((worker) => worker.close())]);
      kafka.relay.close();
      await Promise.all([clickhouse, postgres, kafka].map((server) => server.stop()));
    },
  };
}

export type Rig = Awaited<ReturnType<typeof openRig>>;
