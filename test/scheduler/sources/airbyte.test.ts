import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { isAlive, SELF } from "../../../dist/scheduler/runtime/owner.js";
import { installPython } from "../../../dist/tools/python.js";
import { scratchFile, until } from "../../support/connector.ts";
import { INTEGER, range, stream } from "../../support/messages.ts";
import { needs } from "../../support/programs.ts";
import { counts, pipelineFrom } from "../../support/scheduler.ts";

const SOURCE = fileURLToPath(new URL("../../fixtures/scripted-source.js", import.meta.url));
const TOKEN = "token-1234";

async function scripted(context, options) {
  const [script, journal] = [scratchFile({}), scratchFile("")];
  const sourceOf = (part) => ({
    airbyte: {
      command: [process.execPath, SOURCE],
      config: { script, journal, api_token: TOKEN, ...part("config") },
      ...part("airbyte"),
    },
  });
  const pipeline = await pipelineFrom(context, sourceOf, options);
  return {
    ...pipeline,
    play: (lines) => writeFileSync(script, JSON.stringify(lines)),
    calls: () => readFileSync(journal, "utf8").trim().split("\n").map(JSON.parse),
    ids: async (table) => (await pipeline.rows("toInt32(id)", table)).flat(),
  };
}

test.for(["STREAM", "GLOBAL", "LEGACY"])(
  "with %s state, each table is exact though the source and then the scheduler are killed",
  async (stateKind, context) => {
    const { play, run, refusal, file, ids, crash, rows } = await scripted(context, {
      destination: { batch: { max_rows: 45 } },
    });
    play({ stateKind, count: 40 });
    await run();
    play({ stateKind, count: 200, fault: "kill", faultAt: 100 });
    expect(await refusal("run", file())).toMatch(/was killed by SIGKILL in read/);
    expect([await ids("log"), await ids("lookup")]).toEqual([range(90), range(40)]);
    play({ stateKind, count: 200 });
    await crash(1);
    await crash(2);
    await run();
    expect([await ids("log"), await ids("lookup")]).toEqual([range(200), range(200)]);
    expect(await rows("toInt32(id), toFloat64(amount)", "items_current")).toEqual(
      range(50).map((id) => [id, (150 + id) / 4]),
    );
  },
);

test("a CDC delete hides its row, and a full refresh that is appended lands whole or not at all", async (context) => {
  const { play, run, ids, refusal, file, crash } = await scripted(context, {
    airbyte: { streams: ["items", { name: "lookup", mode: "append" }] },
    destination: { batch: { max_rows: 45 } },
  });
  play({ count: 100, fault: "crash", faultAt: 70 });
  await refusal("run", file());
  expect(await ids("lookup")).toEqual([]);
  play({ count: 100 });
  await crash(2);
  await run();
  expect([await ids("items_current"), await ids("lookup")]).toEqual([range(49), range(100)]);
});

test("a source that crashes, complains, prints rubbish or hangs fails its run in its own words", async (context) => {
  const { play, run, ids, refusal, file, ask } = await scripted(context, {
    config: { private_key: "BEGIN\nsecond-line\nEND" },
  });
  play({ count: 10 });
  await run();
  for (const [fault, message] of Object.entries({
    crash: /exited with code 3 in read: .*Traceback: the API refused \*\*\*/,
    trace: /failed in read: Rate limit reached/,
    rubbish: /printed something that is no Airbyte message, on line \d+ of read: it is not valid JSON/,
    fatal: /failed in read: Out of quota/,
    quit: /ended before it had finished log in read/,
    traceback: /crashed in read: .*KeyError/,
    orphan: /exited with code 4/,
    leak: /Using \*\*\* \| Got \*\*\*/,
    hang: /timed out: it has read and stored nothing for 4 s/,
  })) {
    play({ count: 100, fault, faultAt: 45 });
    expect(await refusal("run", file({ pipeline: { timeout: fault === "hang" ? "4s" : "1h" } }))).toMatch(message);
    expect([await ids("log"), await ids("lookup")]).toEqual([range(30), range(10)]);
  }
  expect(await refusal("run", file({ config: { api_token: "wrong-token" } }))).toMatch(
    /failed its check: 401 for \*\*\*/,
  );
  expect(await refusal("run", file({ airbyte: { command: "no-such-source" } }))).toMatch(
    /no-such-source cannot be started/,
  );
  expect(await refusal("run", file({ airbyte: { streams: "logs" } }))).toMatch(
    /has no stream logs. It has: log, items, lookup/,
  );
  const history = JSON.stringify(await ask("runs", "events"));
  expect(history).toContain("A banner, in plain text");
  expect(history).not.toMatch(/token-1234|token-5678|second-line/);
});

test("a source and its config do not outlive a scheduler that is killed", async (context) => {
  const { play, start, file, calls } = await scripted(context);
  play({ count: 10, fault: "hang", faultAt: 5 });
  const run = start(["run", file()]);
  await until(() => expect(calls().at(-1).command).toBe("read"));
  const { pid, flags } = calls().at(-1);
  const isLeft = () => [isAlive({ host: SELF.host, pid }), existsSync(flags[1])];
  expect(isLeft()).toEqual([true, true]);
  await run.kill();
  await until(() => expect(isLeft()).toEqual([false, false]));
});

test("a preview reads as a full refresh, which moves no replication slot", async (context) => {
  const { play, run, ask, file, calls } = await scripted(context, { airbyte: { streams: "items" } });
  play({ count: 3 });
  await run();
  await ask("preview", file());
  expect(calls().flatMap(({ catalog }) => (catalog ? JSON.parse(catalog).streams[0].sync_mode : []))).toEqual([
    "incremental",
    "full_refresh",
  ]);
});

test("a rotated token is kept, encrypted, until the file gives another", async (context) => {
  const { play, run, calls, store, ask, file } = await scripted(context, { config: { rotates: true } });
  play({ count: 1 });
  await ask("check", file());
  await run();
  await run({ config: { unrelated: 1 } });
  await run({ config: { api_token: "token-9999" } });
  expect(calls().flatMap(({ command, config }) => (command === "read" ? config.api_token : []))).toEqual([
    `${TOKEN}++`,
    `${TOKEN}+++`,
    "token-9999+",
  ]);
  expect(JSON.stringify(await store("select * from weir_versions, weir_source_secrets"))).not.toMatch(
    /token-1234|token-9999/,
  );
});

test("state from Airbyte can be set and read, and Airbyte's table goes on being filled", async (context) => {
  const { play, ask, attempt, file, calls, sync, rows } = await scripted(context, { airbyte: { streams: "log" } });
  await sync(stream({ id: INTEGER }, { name: "log" }), []);
  await ask("apply", file(), "--paused");
  const fromAirbyte = scratchFile(
    '[{"streamDescriptor": {"name": "log"}, "streamState": {"next": 8, "lsn": 12345678901234567890}}]',
  );
  await ask("state", "events", "--set", fromAirbyte);
  await ask("resume", "events");
  play({ count: 10 });
  expect(await ask("sync", "events")).toMatchObject({ read: 2, written: 2 });
  expect(calls().at(-1).state).toBe(
    '[{"type":"STREAM","stream":{"stream_descriptor":{"name": "log"},"stream_state":{"next": 8, "lsn": 12345678901234567890}}}]',
  );
  expect(await rows("id, toInt32(length(_airbyte_raw_id)), _airbyte_extracted_at", "log")).toEqual(
    ["8", "9"].map((id) => [id, 36, "2026-01-01T00:00:00.000Z"]),
  );
  expect(JSON.parse((await attempt("state", "events")).stdout)).toMatchObject([
    { stream: { stream_state: { next: 10 } } },
  ]);
});

test("state can be set from the messages that a connector printed, of which a stream's last counts", async (context) => {
  const { ask, attempt, file } = await scripted(context, { airbyte: { streams: "log" } });
  await ask("apply", file(), "--paused");
  const state = (name, next) => ({ type: "STREAM", stream: { stream_descriptor: { name }, stream_state: { next } } });
  const message = (name, next) => ({ type: "STATE", state: state(name, next) });
  const log = { type: "LOG", log: { level: "INFO", message: "Done" } };
  const set = (...lines) =>
    attempt("state", "events", "--set", scratchFile(lines.map((line) => `${JSON.stringify(line)}\n`).join("")));
  expect(JSON.parse((await set(message("log", 1))).stdout)).toEqual([state("log", 1)]);
  expect(JSON.parse((await set(message("log", 2), state("other", 3), log, message("log", 4))).stdout)).toEqual([
    state("other", 3),
    state("log", 4),
  ]);
  expect((await set(log)).stderr).toContain("None of the messages is a state");
});

test("an image is run through the container runtime, with its files mounted", async (context) => {
  const { play, start, file, ids } = await scripted(context, {
    airbyte: { command: undefined, image: "airbyte/source-test:1.0", streams: "log" },
  });
  // It stands in for `docker run --rm --init --name NAME -v FROM:/weir IMAGE ...`.
  const runtime = scratchFile(`#!/bin/sh
[ "$1 $6 $8" = "run -v airbyte/source-test:1.0" ] || exit 9
from=\${7%:/weir}; shift 8
exec ${process.execPath} ${SOURCE} $(echo "$@" | sed "s|/weir/|$from/|g")`);
  chmodSync(runtime, 0o755);
  play({ count: 3 });
  expect((await start(["run", file()], { WEIR_CONTAINER_RUNTIME: runtime }).exited()).code).toBe(0);
  expect(await ids("log")).toEqual(range(3));
});

async function realSource(context, name) {
  needs(context, "python3", "apt-get install python3 python3-venv");
  return `${await installPython(`airbyte-${name}`)}/${name}`;
}

test("the real source-faker syncs, and then syncs incrementally", { timeout: 600_000 }, async (context) => {
  const command = await realSource(context, "source-faker");
  const { run, rows, types } = await pipelineFrom(context, (part) => ({
    airbyte: { command, config: { count: 200, seed: 1, parallelism: 1, always_updated: false, ...part("config") } },
  }));
  expect((await run()).dead_letters).toBe(0);
  expect((await rows("toInt32(id)", "users_current")).flat()).toEqual(range(200, 1));
  expect(await rows("toInt32(count())", "products_current")).toEqual([[100]]);
  expect(await types("users")).toMatchObject({
    id: "Int64",
    created_at: "Nullable(DateTime64(6, 'UTC'))",
    address: "Nullable(String)",
  });
  expect(await run()).toEqual(counts({}));
});

test("the real source-file overwrites its table", { timeout: 600_000 }, async (context) => {
  const command = await realSource(context, "source-file");
  const url = scratchFile("id,name\n1,Ann\n2,Bo\n");
  const { run, rows } = await pipelineFrom(context, () => ({
    airbyte: { command, config: { dataset_name: "people", format: "csv", url, provider: { storage: "local" } } },
  }));
  await run();
  expect(await rows("id, name", "people")).toEqual([
    ["1", "Ann"],
    ["2", "Bo"],
  ]);
  writeFileSync(url, "id,name\n3,Cy\n");
  await run();
  expect(await rows("id, name", "people")).toEqual([["3", "Cy"]]);
});
