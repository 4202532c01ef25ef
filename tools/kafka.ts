// `npm run kafka -- --port 9092 [--data DIR] [--set name=value]`: Apache Kafka on loopback, in the foreground.
// `--listener SASL_SSL:9094` adds a listener, known as localhost, and `--scram user:password` a user, to new data.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs, promisify } from "node:util";
import { freePort } from "../connector/engine/clickhouse/embedded.ts";

const HOST = "127.0.0.1";
const INSTALL = "apt-get install default-jre-headless maven";
const root = fileURLToPath(new URL("../../", import.meta.url));

const { values: flags } = parseArgs({
  options: {
    port: { type: "string", default: "9092" },
    data: { type: "string" },
    set: { type: "string", multiple: true, default: [] },
    listener: { type: "string", multiple: true, default: [] },
    scram: { type: "string", multiple: true, default: [] },
  },
});

async function run(program: string, args: string[]): Promise<void> {
  await promisify(execFile)(program, args).catch((error) => {
    console.error(error.code === "ENOENT" ? `Kafka needs Java 17 and Maven: ${INSTALL}` : error.stdout + error.stderr);
    process.exit(1);
  });
}

async function classPath(): Promise<string> {
  const path = join(root, "node_modules/.cache/kafka-classpath");
  if (!existsSync(path))
    await run("mvn", [
      "-q",
      "-B",
      "-f",
      join(root, "tools/kafka-pom.xml"),
      "dependency:build-classpath",
      `-Dmdep.outputFile=${path}`,
    ]);
  return readFile(path, "utf8");
}

const directory = flags.data ? resolve(flags.data) : await mkdtemp(join(tmpdir(), "weir-kafka-"));
if (!flags.data) process.on("exit", () => rmSync(directory, { recursive: true }));
const controller = `${HOST}:${await freePort()}`;
const properties = join(directory, "server.properties");
const listenersOn = (host: string) =>
  [`PLAINTEXT://${HOST}:${flags.port}`, ...flags.listener.map((entry) => entry.replace(":", `://${host}:`))].join();
await mkdir(directory, { recursive: true });
await writeFile(
  properties,
  `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@${controller}
controller.listener.names=CONTROLLER
listeners=${listenersOn(HOST)},CONTROLLER://${controller}
advertised.listeners=${listenersOn("localhost")}
log.dirs=${join(directory, "logs")}
num.partitions=4
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
log.retention.ms=-1
${flags.set.join("\n")}
`,
);

// The quick compiler alone starts sooner, and leaves the cores to the program under test.
const java = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", await classPath()];
const users = flags.scram.flatMap((user) =>
  [256, 512].map((bits) => `--add-scram=SCRAM-SHA-${bits}=[name=${user.replace(":", ",password=")}]`),
);
if (!existsSync(join(directory, "logs/meta.properties")))
  await run("java", [
    ...java,
    "kafka.tools.StorageTool",
    "format",
    "-t",
    "weir-local-kafka-0000A",
    "-c",
    properties,
    ...users,
  ]);

// The pipe closes however this process ends, and takes the broker along.
const tethered = 'exec 3<&0; (cat <&3; kill -9 $$) >/dev/null 2>&1 & exec java "$@"';
const broker = spawn("sh", ["-c", tethered, "sh", ...java, "kafka.Kafka", properties], {
  stdio: ["pipe", "inherit", "pipe"],
});
let complaints = "";
broker.stderr.on("data", (text) => (complaints = (complaints + text).slice(-4000)));
let isStopping = false;
broker.on("exit", () => {
  if (!isStopping) console.error(complaints);
  process.exit(isStopping ? 0 : 1);
});
for (const signal of ["SIGINT", "SIGTERM", "disconnect"]) {
  process.on(signal, () => {
    isStopping = true;
    broker.kill("SIGKILL");
  });
}

async function isListening(): Promise<boolean> {
  const socket = connect(Number(flags.port), HOST);
  return once(socket, "connect").then(
    () => Boolean(socket.destroy()),
    () => false,
  );
}
while (!(await isListening())) await sleep(100);
console.log(`Kafka is ready on ${HOST}:${flags.port}`);
