import assert from "node:assert/strict";
import { parseColumnType } from "../../../connector/engine/tables/column-type.ts";
import { parseDefinition } from "../../../connector/engine/tables/definition.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { Target } from "../target.ts";

export const TYPES = [
  ...["Bool", "UInt8", "Int64", "Int256", "Float32", "Float64", "Decimal(76, 38)", "UUID", "IPv4", "IPv6", "JSON"],
  ...[
    "Date",
    "Date32",
    "DateTime('Europe/Berlin')",
    "DateTime64(9, 'UTC')",
    "FixedString(4)",
    "Enum8('a' = 1, 'b\\'' = 2)",
  ],
  ...[
    "LowCardinality(Nullable(String))",
    "Array(Nullable(Int32))",
    "Map(String, Float64)",
    "Tuple(a Int8, `b c` String)",
  ],
];

export const columnTypes: Target = {
  seeds: TYPES,
  refusals: [ConfigError],
  check: (bytes) => assert.equal(typeof parseColumnType(bytes.toString()).kind, "string"),
};

export const tableDefinitions: Target = {
  seeds: [
    "CREATE TABLE d.t (`id` Int64 COMMENT 'it\\'s', `at` DateTime DEFAULT now() CODEC(ZSTD(1)), INDEX i id TYPE minmax) ENGINE = ReplicatedReplacingMergeTree('/p', 'r', at) PARTITION BY toYYYYMM(at) ORDER BY (id, at) TTL at + toIntervalDay(1) SETTINGS a = 1 COMMENT 'x'",
  ],
  refusals: [ConfigError],
  check: (bytes) => parseDefinition(bytes.toString()),
};
