import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, inject, onTestFinished, vi } from "vitest";
import { sqlOn } from "../../dist/tools/clickhouse.js";

export const CONNECTOR = fileURLToPath(new URL("../../dist/bin/connector.js", import.meta.url));

export const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 20 });

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "weir-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

/** Text and bytes are written as they are, anything else as JSON. */
const asBytes = (value) => (typeof value === "string" || Buffer.isBuffer(value) ? value : JSON.stringify(value));

export function scratchFile(content) {
  const path = join(scratchDirectory(), "file");
  writeFileSync(path, asBytes(content));
  return path;
}

/** Starts the built program. Reading `messages` fails if a line of its stdout is not JSON. */
export function startConnector(args, stdin = "pipe") {
  const env = { ...process.env, TZ: "America/St_Johns" };
  const child = spawn(process.execPath, [CONNECTOR, ...args], { env, stdio: [stdin, "pipe", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin?.on("error", () => {});
  const closed = once(child, "close");
  const run = {
    stdout: "",
    stderr: "",
    code: undefined,
    stdin: child.stdin,
    get messages() {
      return this.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    },
    get states() {
      return this.messages.flatMap(({ state }) => state ?? []);
    },
    get warnings() {
      return this.messages.flatMap(({ log }) => (log?.level === "WARN" ? log.message : []));
    },
    get error() {
      return this.messages.find(({ trace }) => trace)?.trace.error;
    },
    send(...messages) {
      for (const message of messages.flat())
        child.stdin.write(Buffer.isBuffer(message) ? message : `${asBytes(message)}\n`);
      return run;
    },
    echoed: (count) => until(() => expect(run.states.length, run.stdout).toBeGreaterThanOrEqual(count)),
    async exited() {
      [run.code] = await closed;
      return run;
    },
    end() {
      child.stdin?.end();
      return run.exited();
    },
    kill() {
      child.kill("SIGKILL");
      return run.exited();
    },
  };
  child.stdout.setEncoding("utf8").on("data", (text) => (run.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (run.stderr += text));
  return run;
}

/** A database of the test's own, and the connector's commands aimed at it. */
export function destination(baseConfig = {}, connection = inject("connection")) {
  const database = baseConfig.database ?? `test_${randomBytes(6).toString("hex")}`;
  const sql = sqlOn(connection);
  const configFlags = (config) => ["--config", scratchFile({ ...connection, database, ...baseConfig, ...config })];
  const flags = (streams, config) => [
    ...configFlags(config),
    "--catalog",
    scratchFile(typeof streams === "string" ? streams : { streams: [streams].flat() }),
  ];
  const start = (streams, config, stdin) => startConnector(["write", ...flags(streams, config)], stdin);
  const attempt = (streams, messages, config) => start(streams, config).send(messages).end();
  const ofTable = (table) => `database = '${database}' AND table = '${table}'`;
  return {
    database,
    sql,
    start,
    attempt,
    /** A sync that must succeed. */
    async sync(streams, messages, config) {
      const run = await attempt(streams, messages, config);
      expect(run.code, run.stdout + run.stderr).toBe(0);
      return run;
    },
    check: (config) => startConnector(["check", ...configFlags(config)]).end(),
    discover: (config) => startConnector(["discover", ...configFlags(config)]).end(),
    async plan(streams, config) {
      const run = await startConnector(["plan", ...flags(streams, config)]).end();
      expect(run.code, run.stdout).toBe(0);
      return run.stdout;
    },
    /** Rows as arrays, sorted by their columns in order. */
    async rows(columns, from = "events") {
      const rows = await sql(
        `SELECT tuple(${columns}) AS row FROM ${database}.${from} ORDER BY row SETTINGS output_format_json_named_tuples_as_objects = 0`,
      );
      return rows.map(({ row }) => row);
    },
    async types(table = "events") {
      const columns = await sql(
        `SELECT name, type FROM system.columns WHERE ${ofTable(table)} AND default_kind != 'MATERIALIZED' ORDER BY position`,
      );
      return Object.fromEntries(columns.map(({ name, type }) => [name, type]));
    },
    table: async (name = "events") => (await sql(`SELECT * FROM system.tables WHERE ${ofTable(name)}`))[0],
    tables: async () =>
      (await sql(`SELECT name FROM system.tables WHERE database = '${database}' ORDER BY name`)).map(
        ({ name }) => name,
      ),
  };
}
