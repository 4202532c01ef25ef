import { expect, test } from "vitest";
import { parseDestinationConfig } from "../../spec/destination-config.ts";

const parse = (more) => parseDestinationConfig({ host: "db", ...more });
const withWindow = (window) => ({ streams: [{ name: "s", dedup: { key: "id", window } }] });

test("defaults are those of Airbyte's destination, and blanks from its form count as unset", () => {
  const { config } = parse({
    password: "",
    cluster: "",
    tls: { ca: "" },
    tunnel_method: null,
    streams: [{ name: "s", dedup: { key: [] }, order_by: [] }],
  });
  expect(config).toEqual({
    ...{ host: "db", port: "8443", protocol: "https", database: "default", username: "default" },
    ...{ enable_json: false, record_window_size: 100_000, cdc_deletes: "soft", streams: [{ name: "s" }] },
    memory_mb: 512,
    timeouts: { request: 300_000, outage: 900_000 },
  });
});

test("a port may be a number, and a protocol in capitals", () => {
  expect(parse({ port: 8123, protocol: "HTTP" }).config).toMatchObject({ port: "8123", protocol: "http" });
});

test.each([
  ["30s", 30_000],
  ["1h30m", 5_400_000],
  ["7 days", 604_800_000],
  ["1.5H", 5_400_000],
  ["5 Minutes", 300_000],
  ["5 MIN", 300_000],
])("a window of %j", (text, ms) => {
  expect(parse(withWindow(text)).config.streams[0].dedup).toEqual({ key: ["id"], window: ms });
});

test.each([
  ...["5", 5, "abc 5", "-1h", "0s", "1M", "1 month"].map((text) => [
    withWindow(text),
    "streams[0].dedup.window: must be",
  ]),
  [{ cluster: "a", cluster_name: "b" }, 'cluster_name: differs from "cluster"'],
  [{ host: null }, "host: is required"],
  [{ host: "db:8123" }, "host: must be a bare host name"],
  [{ port: "http" }, "port: must be a port number"],
  [{ Streams: [{ name: "s" }] }, 'did you mean "streams"'],
  [{ user: "u" }, 'did you mean "username"'],
  [{ dedup: { key: ["id"] } }, 'dedup: belongs in an entry of "streams"'],
  [{ streams: [{ name: "s", orderby: ["id"] }] }, 'streams[0]: Unrecognized key: "orderby"'],
  [{ streams: [{ name: "s" }, { name: "s" }] }, "streams[1].name: this stream is listed twice"],
  [{ tls: { ca: "/etc/ca.pem" } }, "tls.ca: must be the text of a PEM certificate"],
])("%j is refused", (config, message) => {
  expect(() => parse(config)).toThrow(message);
});

test("keys that Airbyte may add are reported, not refused", () => {
  expect(parse({ jdbc_url_params: "x" }).warnings).toEqual([
    'The config key "jdbc_url_params" is not known, and is ignored.',
  ]);
});

test("the cluster settings of Airbyte's destination are taken over", () => {
  expect(parse({ cluster_name: "main", use_replicated_engines: true })).toEqual(parse({ cluster: "main" }));
  expect(parse({ cluster_name: "", use_replicated_engines: false })).toEqual(parse({}));
});

test("replicated engines with no cluster, as for a Replicated database, are reported, not refused", () => {
  expect(parse({ use_replicated_engines: true }).warnings).toEqual([
    expect.stringContaining("only in a Replicated database"),
  ]);
});
