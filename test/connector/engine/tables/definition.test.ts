import fc from "fast-check";
import { expect, test } from "vitest";
import { checkFragment, identifier, literal, splitList, unquote } from "../../../../connector/engine/clickhouse/sql.ts";
import { parseColumnType } from "../../../../connector/engine/tables/column-type.ts";
import { formatDefinition, parseDefinition } from "../../../../connector/engine/tables/definition.ts";
import { destination } from "../../../support/connector.ts";

const awkward = fc.string({ unit: fc.constantFrom(..."ab,()[]'`\"\\ \né😀", " TTL ", " COMMENT "), minLength: 1 });

test("quoted text survives splitting a list", () => {
  fc.assert(
    fc.property(fc.array(awkward, { minLength: 1 }), (texts) => {
      const items = texts.map((text, index) => (index % 2 ? `f(${literal(text)}, [1, 2])` : identifier(text)));
      expect(splitList(checkFragment(items.join(", "), "key"))).toEqual(items);
      expect(unquote(items[0])).toBe(texts[0]);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("a definition that is taken apart and put together makes the same table", async () => {
  const { sql, database, table } = destination();
  await sql(`CREATE DATABASE ${database}`);
  for (const [index, [name, text]] of fc.sample(fc.tuple(awkward, awkward), { seed: 1, numRuns: 20 }).entries()) {
    const column = identifier(`c${name}`);
    await sql(`CREATE TABLE ${database}.a${index} (${column} String DEFAULT ${literal(text)} COMMENT ${literal(text)} CODEC(ZSTD),
      e Enum8(${literal(text)} = 1), d DateTime('UTC'), n UInt32, t Tuple(${column} Int8), CONSTRAINT c CHECK n > 0, INDEX i ${column} TYPE set(1))
      ENGINE = ReplacingMergeTree(d) PARTITION BY (e, n % 2) PRIMARY KEY n ORDER BY (n, ${column}) SAMPLE BY n TTL d + INTERVAL 1 DAY COMMENT ${literal(text)}`);
    const original = (await table(`a${index}`)).create_table_query;
    const definition = parseDefinition(original);
    expect(definition.columns[0].name).toBe(`c${name}`);
    await sql(`CREATE TABLE ${database}.b${index} ${formatDefinition(definition)}`);
    expect(parseDefinition((await table(`b${index}`)).create_table_query)).toEqual(definition);
  }
});

test("ClickHouse Cloud's engines are read as the plain ones", () => {
  const statement =
    "CREATE TABLE d.t (`id` Int64, `at` DateTime64(3)) ENGINE = SharedReplacingMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}', at) ORDER BY id SETTINGS index_granularity = 8192";
  expect(parseDefinition(statement)).toMatchObject({
    engine: "ReplacingMergeTree",
    engineArguments: ["at"],
    replicated: true,
    orderBy: ["id"],
  });
});

test.each(["a) ENGINE = Log --", "a; DROP TABLE t", "'open", "a /* b */", "a # b", "$x$"])(
  "%j cannot leave its clause",
  (sql) => {
    expect(() => checkFragment(sql, "ttl")).toThrow("ttl must be plain SQL");
  },
);

test("a column with no type is refused", () =>
  expect(() => parseDefinition("CREATE TABLE t (`a`) ENGINE = Memory")).toThrow("cannot read: `a`"));

test("a type that is named like a member of every object is unknown", () =>
  expect(parseColumnType("constructor").kind).toBe("other"));
