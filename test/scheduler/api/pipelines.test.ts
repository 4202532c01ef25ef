import { exec } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import Ajv from "ajv/dist/2020.js";
import { expect, inject, test } from "vitest";
import { parse } from "yaml";
import { apiOf, documentIn } from "../../support/api.ts";
import { until } from "../../support/connector.ts";
import { counts, joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";

const AT = "/pipelines/events";

test.for(["Postgres", "the embedded store"])(
  "on %s, a pipeline is made, watched, mended, moved and deleted",
  async (store, context) => {
    const { topic, file, serve, hasRows, rows, database, ask, environment } = await kafkaPipeline(context, {
      source: { dedup: { key: "id", window: "1h" }, fields: { n: "int" } },
      pipeline: { on_schema_change: { new_field: "pause" } },
    });
    if (store !== "Postgres") environment.DATABASE_URL = "";
    const api = await apiOf(await serve());
    const status = () => api.call(`GET ${AT}`);
    await topic.send([{ id: 1, n: 1 }, { id: 1, n: 2 }, { id: 2, n: "two" }, "<b>", Buffer.from([255])]);
    expect(await api.call("POST /pipelines", documentIn(file()))).toEqual({
      name: "events",
      version: 1,
      changed: true,
    });
    expect(await api.refusal("POST /pipelines?paused=true", documentIn(file()))).toEqual([409, "name"]);
    await hasRows("toInt32(id), toInt32(n)", [[1, 1]]);
    await until(async () =>
      expect(await status()).toMatchObject({
        ...{
          state: "running",
          lag: 0,
          stages: ["dedup"],
          dead_letters_kept: 3,
          window_keys: 1,
          offsets: { events: [5] },
        },
        sources: [{ kind: "kafka", subject: topic.name }],
        counts: counts({ read: 5, written: 1, duplicates: 1, dead_letters: 3 }),
      }),
    );
    expect(await api.call(`GET ${AT}/tables`)).toMatchObject([{ database, name: "events", rows: 1 }]);
    for (const span of ["15m", "24h"]) {
      const { points } = await api.call(`GET ${AT}/history?span=${span}`);
      const total = (name) => points.reduce((sum, point) => sum + point[name], 0);
      expect(["read", "written", "duplicates", "dead_letters"].map(total)).toEqual([5, 1, 1, 3]);
      expect([points[0].lag, points.at(-1).lag]).toEqual([null, 0]);
    }

    const letters = await api.everyPage(`${AT}/dead-letters`, 2);
    expect(letters).toEqual(await ask("dead-letters", "events"));
    expect(letters.map(({ record }) => record)).toEqual(['{"id":2,"n":"two"}', "<b>", null]);
    expect(await api.everyPage(`${AT}/dead-letters/summary`, 1)).toEqual(
      await ask("dead-letters", "events", "summary"),
    );
    expect(await api.refusal(`POST ${AT}/dead-letters/discard`, { id: [letters[1].id] })).toEqual([400, "id"]);
    expect(await api.refusal(`POST ${AT}/dead-letters/discard?ids=1`)).toEqual([400, "ids"]);
    expect(await api.refusal(`POST ${AT}/schema/approve`)).toEqual([409]);
    expect(await api.call(`POST ${AT}/dead-letters/discard`, { ids: [letters[1].id] })).toEqual({ discarded: 1 });
    const mended = documentIn(file({ pipeline: { transform: { set: { n: "n == 'two' ? 2 : n" } } } }));
    expect(await api.call(`PUT ${AT}?version=1`, mended)).toMatchObject({ version: 2 });
    expect(await api.refusal(`PUT ${AT}?version=1`, documentIn(file()))).toEqual([409, "version"]);
    expect(await api.call(`POST ${AT}/dead-letters/replay`)).toMatchObject({ written: 1, dead_letters: 1 });
    expect(await status()).toMatchObject({ dead_letters_kept: 1 });

    await topic.send([{ id: 3, n: 3, more: "x" }]);
    await until(async () => expect(await status()).toMatchObject({ state: "paused", paused_by: "schema" }));
    expect((await api.everyPage(`${AT}/schema`, 1))[0]).toMatchObject({
      status: "pending",
      changes: [expect.stringMatching(/add more/)],
    });
    await api.call(`POST ${AT}/schema/approve`);
    await hasRows("toInt32(id), toInt32(n), more", [
      [1, 1, null],
      [2, 2, null],
      [3, 3, "x"],
    ]);

    await api.call(`POST ${AT}/pause`);
    await topic.send([{ id: 4, n: 4 }]);
    expect(await api.call(`GET ${AT}?fresh=true`)).toMatchObject({ state: "paused", lag: 1 });
    await until(async () => expect(await status()).toMatchObject({ lag: 1 }));
    await api.call(`POST ${AT}/seek`, { to: "0=5", truncate: true });
    await api.call(`POST ${AT}/resume`);
    await hasRows("toInt32(id)", [[3], [4]]);
    await api.call(`POST ${AT}/pause`);
    expect(await api.everyPage(`${AT}/runs`, 2)).toEqual(await ask("runs", "events"));
    await api.call(`POST ${AT}/reset`);
    expect(await status()).toMatchObject({ counts: counts(), dead_letters_kept: 0 });
    await api.call(`DELETE ${AT}`);
    expect(await api.refusal(`GET ${AT}`)).toEqual([404]);
    expect(await rows("toInt32(id)")).toEqual([[3], [4]]);
  },
);

test("a file's text is taken too, lists are paged, and a fault names its field", async (context) => {
  const { topic, serve, file, rows, database } = await kafkaPipeline(context);
  const api = await apiOf(await serve());
  const yaml = (name) =>
    `\ufeffname: ${name}\r\nschedule: manual\r\nsources:\r\n- name: events\r\n  kafka: { brokers: "${topic.broker}", topic: ${topic.name} }\r\ndestination: ${JSON.stringify(documentIn(file()).destination)}`;
  for (const name of ["c", "a", "e", "b", "d"]) await api.call("POST /pipelines", yaml(name));
  expect((await api.everyPage("/pipelines", 2)).map(({ name }) => name)).toEqual([..."abcde"]);
  await topic.send([{ id: 1 }]);
  expect(await api.call("POST /pipelines/a/sync")).toEqual({ counts: counts({ read: 1, written: 1 }), stopped: false });
  const other = file({ destination: { table: "other" } });
  expect((await api.call("POST /run", { pipeline: documentIn(other) })).counts.written).toBe(1);
  for (const table of ["events", "other"]) expect(await rows("toInt32(id)", table)).toEqual([[1]]);
  expect((await api.call("GET /pipelines/a/definition")).yaml).toContain(`database: ${database}`);

  const refused = (changes) => api.refusal("POST /render", { pipeline: documentIn(file(changes)) });
  expect(await refused({ kafka: { brokers: ["nowhere"], tsl: true } })).toEqual([
    ...[400, "sources[0].kafka.brokers[0]", "sources[0].kafka.tsl"],
  ]);
  expect(await refused({ source: { filter: "id >" } })).toEqual([400, "sources[0].filter"]);
  expect(await refused({ pipeline: { transform: { set: { a: "lowr(b)" } } } })).toEqual([400, "transform.set.a"]);
  expect(await refused({ pipeline: { schedule: "0 0 30 2 *" } })).toEqual([400, "schedule"]);
  expect(await api.refusal("POST /pipelines/a/seek", { to: "then" })).toEqual([400, "to"]);
  expect(await api.refusal("PUT /pipelines/z?version=3", yaml("z"))).toEqual([404]);
  expect(await api.refusal("PUT /pipelines/b", yaml("a"))).toEqual([400, "name"]);
  expect(await api.refusal("GET /pipelines?limit=0")).toEqual([400, "limit"]);
  for (const body of ["[", "[]", "1"]) expect(await api.refusal("POST /pipelines", body)).toEqual([400]);
  expect(await api.refusal("POST /check", '{"password": "hunter2"')).toEqual([400]);
  expect(await api.refusal("POST /pipelines", "#".repeat(2 ** 21))).toEqual([413]);
  for (const path of ["/pipelines/%00", "/pipelines/x/runs", "/nothing"])
    expect(await api.refusal(`GET ${path}`)).toEqual([404]);
  expect(api.said.join()).not.toContain("hunter2");
});

test("a draft is explored, and previewed on pasted events, with no destination", async (context) => {
  const { left, right, file, serve, give, database } = await joinPipeline(context);
  const api = await apiOf(await serve());
  const { destination, ...pipeline } = documentIn(file());
  const sources = [{ kafka: { brokers: left.broker } }];
  expect(await api.call("POST /explore/topics", { pipeline: { sources } })).toContainEqual({
    name: left.name,
    partitions: 1,
  });
  await give("(id UInt32, ROLE String, other String) ENGINE = MergeTree ORDER BY id");
  expect(await api.call("POST /explore/clickhouse", { pipeline: { destination } })).toMatchObject({
    databases: expect.arrayContaining([database]),
    tables: [{ name: "events", engine: "MergeTree", rows: 0 }],
  });
  expect(await api.call("POST /explore/streams", { pipeline })).toMatchObject([{ id: "left+right" }]);

  await right.send([{ id: 1, role: "a" }]);
  const samples = { left: '[{"id": 1, "at": {"day": "2026-01-31"}, "big": 18446744073709551615},\n{"id": 2}]' };
  const [{ stages }] = await api.call("POST /preview", { pipeline, samples, rows: false });
  expect(stages.at(-1)).toMatchObject({
    stage: "join",
    records: [{ record: expect.stringMatching(/18446744073709551615,"role":"a"/) }],
  });
  expect(stages.at(-1).fields.map(({ name, type }) => `${name} ${type}`)).toEqual([
    ...["id Int64", "at String", "at.day Date32", "big UInt64", "role String"],
  ]);
  const [shown] = await api.call("POST /preview", { pipeline: { ...pipeline, destination }, samples });
  expect(shown.columns.map(({ name, field }) => [name, field])).toEqual([
    ["id", "id"],
    ["ROLE", "role"],
    ["other", "other"],
  ]);
  expect(JSON.parse(shown.stages.at(-1).records[0].record)).toMatchObject({ id: 1, ROLE: "a" });
  const toNew = { ...pipeline, destination: { clickhouse: inject("connection"), database, table: "made" } };
  expect((await api.call("POST /check", { pipeline: toNew, samples })).ddl.join()).toMatch(/`big` Nullable\(UInt64\)/);
  const misfit = { left: '{"id": 1, "other": "a"}', right: '{"id": 1}' };
  const mistyped = { ...pipeline, destination: { ...destination, columns: [{ name: "id", from: "other" }] } };
  expect((await api.call("POST /check", { pipeline: mistyped, samples: misfit })).findings).toContainEqual(
    expect.objectContaining({ level: "warning", message: expect.stringMatching(/1 of the next 1 rows would fail/) }),
  );
  expect(await api.refusal("POST /preview", { pipeline, samples: { left: "[{" }, rows: false })).toEqual([
    400,
    "samples.left",
  ]);
});

test("a window past its pipeline's memory_mb is still exact, and counts the keys in its filter", async (context) => {
  const { topic, run, ask, rows } = await kafkaPipeline(context, {
    source: { dedup: { key: "id", window: "1h" } },
    destination: { batch: { max_rows: 5000 } },
    pipeline: { memory_mb: 1 },
  });
  await topic.send(Array.from({ length: 70_000 }, (_, index) => ({ id: index % 60_000 })));
  expect(await run()).toEqual(counts({ read: 70_000, written: 60_000, duplicates: 10_000 }));
  expect(await rows("toInt32(count()), toInt32(uniqExact(id)), toInt32(max(id))")).toEqual([[60_000, 60_000, 59_999]]);
  expect((await ask("status", "events")).window_keys).toBeGreaterThan(55_000);
});

test("the manual's calls work, and its pipelines fit the API's description", async (context) => {
  const { url } = await (await kafkaPipeline(context)).serve();
  const { openApi } = await apiOf({ url });
  const isValid = new Ajv({ strict: false }).compile(openApi.components.schemas.Pipeline);
  const blocks = readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .flatMap((name) =>
      [...readFileSync(`docs/${name}`, "utf8").matchAll(/```yaml\n(name:.*?)```/gs)].map(([, text]) => text),
    );
  expect(blocks.length).toBeGreaterThan(1);
  for (const text of blocks) expect(isValid(parse(text)), text + JSON.stringify(isValid.errors)).toBe(true);
  expect(isValid({ ...parse(blocks[0]), sources: "none" })).toBe(false);
  const [, commands] = /```sh\n(.*?)\n```/s.exec(readFileSync("docs/api.md", "utf8"));
  const answers = [];
  for (const command of commands.replaceAll("http://127.0.0.1:8080", url).split("\n"))
    answers.push(JSON.parse((await promisify(exec)(command)).stdout));
  expect(answers).toMatchObject([{ version: 1 }, { state: "paused" }, { state: "deleted" }]);
});
