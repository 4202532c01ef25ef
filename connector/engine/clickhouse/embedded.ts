import { type ChildProcess, fork } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { constants, mkdir, open, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface EmbeddedOptions {
  directory: string;
  httpPort?: number;
  tcpPort?: number;
  password?: string;
  /** More of the server's config, and more users, as XML elements. */
  configXml?: string;
  usersXml?: string;
}

export interface EmbeddedClickHouse {
  connection: { host: string; port: string; protocol: "http"; username: string; password: string };
  process: ChildProcess;
  /** Kills the server. What it acknowledged is on disk. */
  stop(): Promise<void>;
}

const HOST = "127.0.0.1";
const START_TIMEOUT_MS = 60_000;

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** The engine starts itself as `default`, with no password, so that user may do nothing but open the ports. */
const usersFile = (password: string, more: string) => `<clickhouse>
  <profiles><default/></profiles>
  <users>
    <default>
      <password/><profile>default</profile><networks><ip>${HOST}</ip></networks>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query><query>GRANT SELECT ON system.numbers</query></grants>
    </default>
    <weir>
      <password_sha256_hex>${createHash("sha256").update(password).digest("hex")}</password_sha256_hex>
      <profile>default</profile><networks><ip>${HOST}</ip></networks>
    </weir>
    ${more}
  </users>
</clickhouse>`;

/** Starts a real ClickHouse from the optional `chdb` package, on loopback. It dies with this process. */
export async function startEmbeddedClickHouse(options: EmbeddedOptions): Promise<EmbeddedClickHouse> {
  const directory = resolve(options.directory);
  const { password = randomBytes(18).toString("hex"), configXml = "", usersXml = "" } = options;
  const httpPort = options.httpPort ?? (await freePort());
  const tcpPort = options.tcpPort ?? (await freePort());
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await writeFile(join(directory, "users.xml"), usersFile(password, usersXml));
  await writeFile(
    join(directory, "config.xml"),
    `<clickhouse><users_config>users.xml</users_config>${configXml}</clickhouse>`,
  );

  // The engine aborts when a peer resets a connection, unless it believes that a person runs it from a terminal.
  const terminal = await open("/dev/ptmx", constants.O_RDWR | constants.O_NOCTTY).catch(() => undefined);
  const serverArguments = [
    ...(terminal ? ["--interactive", "--progress=off", "--progress-table=off"] : []),
    `--path=${join(directory, "data")}`,
    `--config-file=${join(directory, "config.xml")}`,
    `--listen_host=${HOST}`,
    `--http_port=${httpPort}`,
    `--tcp_port=${tcpPort}`,
  ];
  const child = fork(new URL("./embedded-process.js", import.meta.url), serverArguments, {
    cwd: directory,
    execArgv: [],
    stdio: [terminal?.fd ?? "ignore", "ignore", "pipe", "ipc"],
  });
  const exited = once(child, "close");
  let complaints = "";
  child.stderr?.setEncoding("utf8").on("data", (more) => (complaints += more));
  await terminal?.close();
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };

  const headers = { "X-ClickHouse-User": "weir", "X-ClickHouse-Key": password };
  const isUp = () =>
    fetch(`http://${HOST}:${httpPort}/?query=SELECT+1`, { headers }).then(
      async (reply) => (await reply.text()) === "1\n",
      () => false,
    );
  for (const deadline = Date.now() + START_TIMEOUT_MS; !(await isUp()); await sleep(25)) {
    // At a terminal, an error leaves it waiting at its prompt.
    const hasFailed = child.exitCode !== null || child.signalCode !== null || complaints.includes("Received exception");
    if (hasFailed || Date.now() > deadline) {
      await stop();
      throw new Error(`The embedded ClickHouse did not start. ${complaints.trim()}`.trim());
    }
  }
  return {
    connection: { host: HOST, port: String(httpPort), protocol: "http", username: "weir", password },
    process: child,
    stop,
  };
}
