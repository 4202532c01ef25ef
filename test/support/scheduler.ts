import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { expect, inject, onTestFinished } from "vitest";
import { destination, scratchDirectory, scratchFile, until } from "./connector.ts";
import { makeTopic, needsKafka } from "./kafka.ts";
import { needs } from "./programs.ts";
import { startProxy } from "./proxy.ts";

export const SCHEDULER = fileURLToPath(new URL("../../dist/bin/scheduler.js", import.meta.url));

export function startScheduler(args, environment) {
  const env = { ...process.env, DATABASE_URL: "", TZ: "America/St_Johns", ...environment };
  const child = spawn(process.execPath, [SCHEDULER, ...args], { env, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  const run = {
    stdout: "",
    stderr: "",
    code: undefined,
    pid: child.pid,
    async exited() {
      [run.code] = await closed;
      return run;
    },
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return run.exited();
    },
    logged: (pattern) => until(() => expect(run.stderr).toMatch(pattern)),
  };
  onTestFinished(() => run.kill());
  child.stdout.setEncoding("utf8").on("data", (text) => (run.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (run.stderr += text));
  return run;
}

export async function queryPostgres(url, sql, values = []) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql, values).finally(() => client.end())).rows;
}

export const needsPostgres = (context) => needs(context, "initdb", "apt-get install postgresql");

export async function makeDatabase(name, serverUrl = inject("postgresUrl")) {
  await queryPostgres(serverUrl, `create database ${name}`);
  return serverUrl.replace(/postgres$/, name);
}

/** The scheduler's commands, in one environment. */
export function commandsIn(environment) {
  const start = (args, more = {}) => startScheduler(args, { ...environment, ...more });
  const attempt = (...args) => start(args).exited();
  return {
    environment,
    start,
    attempt,
    /** A command that must succeed. Returns its answer. */
    async ask(...args) {
      const { code, stdout, stderr } = await attempt(...args, "--json");
      expect(code, stdout + stderr).toBe(0);
      return JSON.parse(stdout);
    },
    /** A command that must fail. Returns its last words. */
    async refusal(...args) {
      const { code, stdout, stderr } = await attempt(...args);
      expect(code, stdout + stderr).toBe(1);
      return JSON.parse(stderr.trim().split("\n").at(-1)).msg;
    },
    async serve(...files) {
      const server = start(["serve", "--port", "0", ...files]);
      await server.logged(/Serving on/);
      return Object.assign(server, { url: /Serving on (http:[^"\s]+)/.exec(server.stderr)[1] });
    },
  };
}

/** A store and a ClickHouse database of the test's own, with the pipeline `events` between them. `sourceOf` gives its source's kind. */
export async function pipelineFrom(
  context,
  sourceOf,
  { connection = inject("connection"), postgresUrl = undefined, isEmbedded = false, ...base } = {},
) {
  if (!isEmbedded) needsPostgres(context);
  const target = destination({}, connection);
  const { database } = target;
  const url = isEmbedded ? "" : await makeDatabase(database, postgresUrl);
  const commands = commandsIn({ DATABASE_URL: url, WEIR_DATA_DIR: scratchDirectory() });
  function file(changes = {}) {
    const part = (name) => ({ ...base[name], ...changes[name] });
    return scratchFile({
      name: "events",
      sources: [{ name: "events", ...sourceOf(part), ...part("source") }],
      destination: {
        clickhouse: isEmbedded ? "embedded" : { ...connection, ...part("clickhouse") },
        database,
        ...part("destination"),
      },
      ...part("pipeline"),
    });
  }
  return {
    ...target,
    ...commands,
    file,
    run: (changes) => commands.ask("run", file(changes)),
    store: (sql, values) => queryPostgres(url, sql, values),
    deadLetters: () => commands.ask("dead-letters", "events", "--limit", "100000"),
    /** Makes a table as a user would. */
    async give(definition, name = "events") {
      await target.sql(`CREATE DATABASE IF NOT EXISTS ${database}`);
      await target.sql(`CREATE TABLE ${database}.${name} ${definition}`);
    },
    hasRows: (columns, expected, from) => until(async () => expect(await target.rows(columns, from)).toEqual(expected)),
    /** Starts a run, and kills it once ClickHouse has stored its `count`th batch of rows, before it hears so. */
    async crash(count, changes = {}) {
      let left = count;
      const { port } = await startProxy(connection, async (call) => {
        const reply = await call.forward();
        return call.isInsert && --left === 0 ? void process.kill(run.pid, "SIGKILL") : reply;
      });
      const run = commands.start(["run", file({ ...changes, clickhouse: { port } })]);
      expect((await run.exited()).code, run.stderr).toBe(null);
    },
  };
}

export async function kafkaPipeline(context, { topic: topicOptions = {}, ...options } = {}) {
  needsKafka(context);
  const topic = await makeTopic(topicOptions);
  return {
    topic,
    ...(await pipelineFrom(
      context,
      (part) => ({ kafka: { brokers: [topic.broker], topic: topic.name, ...part("kafka") } }),
      options,
    )),
  };
}

/** Joins the topics `left` and `right`, by `id` unless the join says otherwise. */
export async function joinPipeline(context, { topics = {}, ...base } = {}) {
  needsKafka(context);
  const [left, right] = await Promise.all([makeTopic(topics.left), makeTopic(topics.right)]);
  const pipeline = await pipelineFrom(context, () => ({}), {
    ...base,
    destination: { table: "events", ...base.destination },
  });
  function file(changes = {}) {
    const part = (name) => ({ ...base[name], ...changes[name] });
    const source = (name, { broker, name: topic }) => ({ name, kafka: { brokers: [broker], topic }, ...part(name) });
    const side = (name) => ({ source: name, key: "id", window: "1h", ...part("join")[name] });
    const join = { ...part("join"), left: side("left"), right: side("right") };
    const sources = [source("left", left), source("right", right)];
    return pipeline.file({ ...changes, pipeline: { sources, join, ...changes.pipeline } });
  }
  return { ...pipeline, left, right, file, run: (changes) => pipeline.ask("run", file(changes)) };
}

/** Its source is a folder of the test's own. */
export async function filePipeline(context, options) {
  const directory = scratchDirectory();
  const pathOf = (name) => join(directory, name);
  const pipeline = await pipelineFrom(context, (part) => ({ file: { path: pathOf("*"), ...part("files") } }), options);
  return {
    ...pipeline,
    pathOf,
    write: (name, content) => writeFileSync(pathOf(name), content),
    append: (name, content) => appendFileSync(pathOf(name), content),
  };
}

/** What `run` prints. */
export const counts = (some) => ({
  read: 0,
  written: 0,
  duplicates: 0,
  filtered: 0,
  dead_letters: 0,
  waiting: 0,
  expired: 0,
  ...some,
});
