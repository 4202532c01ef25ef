// GlassFlow files for the tests. Each takes changes to its parts.
export const column = (name, column_name, column_type) => ({ name, column_name, column_type });
export const declared = (types) => Object.entries(types).map(([name, type]) => ({ name, type }));
export const step = (type, config, source_id = "visits") => ({ type, source_id, config });
export const output = (output_name, expression, output_type) => ({ expression, output_name, output_type });
export const base64 = (text) => Buffer.from(text).toString("base64");

const KAFKA = { brokers: ["127.0.0.1:9092"], protocol: "PLAINTEXT", mechanism: "NO_AUTH" };
const SERVER = { host: "127.0.0.1", port: "9000", http_port: "8123", database: "web", username: "loader" };

export const kafkaSource = (source_id, { kafka = {}, ...source } = {}) => ({
  type: "kafka",
  source_id,
  topic: source_id,
  connection_params: { ...KAFKA, ...kafka },
  ...source,
});

export const v3File = ({ kafka = {}, source = {}, server = {}, sink = {}, ...root } = {}) => ({
  version: "v3",
  pipeline_id: "site-visits",
  sources: [kafkaSource("visits", { kafka, ...source })],
  sink: {
    type: "clickhouse",
    connection_params: { ...SERVER, password: "c2VjcmV0", secure: false, ...server },
    table: "events",
    mapping: [column("id", "id", "String")],
    ...sink,
  },
  ...root,
});

export const v2File = ({ kafka = {}, topics = [{ name: "visits" }], sink = {}, ...root } = {}) => ({
  version: "v2",
  pipeline_id: "site-visits",
  source: { type: "kafka", provider: "custom", connection_params: { ...KAFKA, ...kafka }, topics },
  sink: { type: "clickhouse", ...SERVER, password: "c2VjcmV0", secure: false, table: "events", ...sink },
  schema: { fields: [{ source_id: "visits", type: "string", ...column("id", "id", "String") }] },
  ...root,
});

/** Both sides have `id` and `name`. */
export const joinParts = (left = {}, right = {}) => ({
  sources: [kafkaSource("pages", right), kafkaSource("visits", left)],
  join: {
    enabled: true,
    type: "temporal",
    left_source: { source_id: "visits", key: "page_id", time_window: "1h" },
    right_source: { source_id: "pages", key: "page.id", time_window: "1d12h" },
    output_fields: [
      { source_id: "visits", name: "id" },
      { source_id: "pages", name: "name" },
      { source_id: "visits", name: "name", output_name: "visit_name" },
      { source_id: "pages", name: "page.path", output_name: "path" },
    ],
  },
});

export const JOIN_MAPPING = ["id", "name", "visit_name", "path"].map((name) => column(name, name, "String"));

/** Of `site-visits`, by `printf site-visits | sha256sum`. */
export const GROUP = "glassflow-consumer-group-68483ee1";
