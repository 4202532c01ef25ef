import { expect, inject, test } from "vitest";
import { destination, scratchDirectory, scratchFile, until } from "../../support/connector.ts";
import { makeTopic, needsKafka } from "../../support/kafka.ts";
import { commandsIn, makeDatabase, needsPostgres } from "../../support/scheduler.ts";
import { base64, column, declared, GROUP, JOIN_MAPPING, joinParts, output, step, v2File, v3File } from "./files.ts";

/** A topic, a database and a store of the test's own. */
async function setUp(context) {
  needsKafka(context);
  needsPostgres(context);
  const target = destination();
  const { database } = target;
  const { host, port, username, password } = inject("connection");
  const commands = commandsIn({ DATABASE_URL: await makeDatabase(database), WEIR_DATA_DIR: scratchDirectory() });
  const topic = await makeTopic();
  return {
    ...target,
    topic,
    kafka: { brokers: [topic.broker] },
    server: { host, http_port: String(port), database, username, password },
    async give(columns) {
      await target.sql(`CREATE DATABASE ${database}`);
      await target.sql(`CREATE TABLE ${database}.events (${columns}) ENGINE = MergeTree ORDER BY ()`);
    },
    async importAndRun(file, ...flags) {
      const { code, stdout, stderr } = await commands.attempt("import", scratchFile(file), ...flags);
      expect(code, stderr).toBe(0);
      return commands.ask("run", scratchFile(stdout));
    },
  };
}

/** As if GlassFlow had read this far. */
const commitAt = (topic, offset) =>
  until(() => topic.admin.setOffsets({ groupId: GROUP, topic: topic.name, partitions: [{ partition: 0, offset }] }));

test.for(["given", "missing"])("a V3 pipeline writes the mapped fields only, to a %s table", async (table, context) => {
  const { topic, kafka, server, ...target } = await setUp(context);
  const mapping = [
    column("id", "id", "UInt64"),
    column("at", "seen", "DateTime64(3)"),
    column("page.path", "path", "LowCardinality(String)"),
    column("tags", "tags", "Array(String)"),
    column("extra", "labels", "Map(String, String)"),
    column("at", "epoch", "Int64"),
    column("page", "page", "Map(String, String)"),
  ];
  const types = Object.fromEntries(mapping.map((entry) => [entry.column_name, entry.column_type]));
  const unmapped = table === "given" ? { at: "String", note: "String" } : {};
  if (table === "given") await target.give(Object.entries({ ...types, ...unmapped }).map((pair) => pair.join(" ")));
  const visit = (id, more = "") =>
    `{"id":${id},"at":86400,"page":{"path":"/a"},"tags":["x"],"extra":{"n":1},"note":"n","path":"no"${more}}`;
  await topic.send([visit("9007199254740993"), visit("9007199254740993"), visit(2, ',"bot":true'), visit(3)]);
  await target.importAndRun(
    v3File({
      kafka,
      server,
      source: { topic: topic.name, schema_fields: declared({ id: "uint", at: "int" }) },
      transforms: [step("dedup", { key: "id", time_window: "1h" }), step("filter", { expression: "bot != true" })],
      sink: { mapping },
    }),
  );
  const rest = [
    "1970-01-02T00:00:00.000Z",
    "/a",
    ["x"],
    { n: "1" },
    "86400",
    { path: "/a" },
    ...Object.keys(unmapped).map(() => ""),
  ];
  expect(await target.types()).toEqual({ ...types, ...unmapped });
  expect(await target.rows(Object.keys({ ...types, ...unmapped }).join())).toEqual([
    ["3", ...rest],
    ["9007199254740993", ...rest],
  ]);
});

test("a V2 pipeline resumes, drops what its filter matches, and computes its outputs", async (context) => {
  const { topic, kafka, server, ...target } = await setUp(context);
  await topic.send([
    { id: 1, level: "info", size: "1", at: 1 },
    { id: 2, level: "debug", size: "2", at: 2 },
    { id: 3, level: "info", size: "3.9", at: 3.25 },
    { id: 4, level: "warn", size: 4, at: 4 },
  ]);
  await commitAt(topic, "1");
  const transform = [
    output("id", "id", "string"),
    output("level", "upper(level)", "string"),
    output("bytes", "size", "int"),
    output("at", "at", "float64"),
  ];
  const types = { id: "String", level: "String", bytes: "Int32", at: "DateTime64(3)" };
  await target.importAndRun(
    v2File({
      kafka,
      topics: [{ name: topic.name, consumer_group_initial_offset: "latest" }],
      filter: { enabled: true, expression: "level == 'debug' or level == 'trace'" },
      stateless_transformation: { enabled: true, id: "shape", config: { transform } },
      schema: {
        fields: Object.entries(types).map(([name, type]) => ({ source_id: "shape", ...column(name, name, type) })),
      },
      sink: { ...server, password: base64(server.password) },
    }),
    "--resume",
  );
  expect(await target.rows("id, level, bytes, at")).toEqual([
    ["3", "INFO", 3, "1970-01-01T00:00:03.250Z"],
    ["4", "WARN", 4, "1970-01-01T00:00:04.000Z"],
  ]);
});

test("a resumed join finds the partners that GlassFlow had read, and repeats no row", async (context) => {
  const { topic: visits, kafka, server, ...target } = await setUp(context);
  const pages = await makeTopic();
  await pages.send([1, 2].map((id) => ({ id: `p${id}`, name: `page ${id}`, page: { id, path: `/${id}` } })));
  await visits.send([1, 1, 2, 9].map((page_id, index) => ({ id: `v${index}`, name: `visit ${index}`, page_id })));
  await commitAt(pages, "2");
  await commitAt(visits, "1");
  const parts = joinParts({ kafka, topic: visits.name }, { kafka, topic: pages.name });
  await target.importAndRun(v3File({ ...parts, server, sink: { mapping: JOIN_MAPPING } }), "--resume");
  expect(Object.keys(await target.types()).sort()).toEqual(["id", "name", "path", "visit_name"]);
  expect(await target.rows("id, name, visit_name, path")).toEqual([
    ["v1", "page 1", "visit 1", "/1"],
    ["v2", "page 2", "visit 2", "/2"],
  ]);
});
