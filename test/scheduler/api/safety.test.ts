import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, inject, test } from "vitest";
import { apiOf, documentIn, send } from "../../support/api.ts";
import { scratchDirectory, scratchFile } from "../../support/connector.ts";
import { startProxy } from "../../support/proxy.ts";
import { filePipeline } from "../../support/scheduler.ts";

const SOURCE = fileURLToPath(new URL("../../fixtures/scripted-source.js", import.meta.url));
const reference = (name) => `\${${name}}`;

async function serveWith({ start }, flags, environment) {
  const server = start(["serve", "--port", "0", ...flags], environment);
  await server.logged(/Serving on/);
  return { url: /Serving on (http:[^"]+)/.exec(server.stderr)[1] };
}

test("with no token, only this machine's own pages and programs are answered", async (context) => {
  const { serve, refusal } = await filePipeline(context);
  // An address for documentation, which no machine has.
  expect(await refusal("serve", "--host", "192.0.2.1")).toMatch(/set WEIR_API_TOKEN/);
  const { url } = await serve();
  const statusWith = async (headers, path = "/api/v1/pipelines") => (await send(url + path, { headers })).status;
  for (const headers of [{}, { origin: url }, { host: "localhost:1" }, { "sec-fetch-site": "same-origin" }])
    expect(await statusWith(headers)).toBe(200);
  for (const headers of [
    { host: "site.example" },
    { host: "localhost.site.example", origin: "http://localhost.site.example" },
    { origin: "http://site.example" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { "sec-fetch-site": "cross-site" },
    { "sec-fetch-site": "same-site" },
  ])
    for (const path of ["/api/v1/pipelines", "/metrics"]) expect(await statusWith(headers, path)).toBe(403);
  const page = await send(url, { headers: { "sec-fetch-site": "cross-site" } });
  expect(page).toMatchObject({
    status: 200,
    headers: { "content-security-policy": expect.stringMatching(/frame-ancestors 'none'/) },
  });
});

test("a token guards the API and the metrics", async (context) => {
  const { url } = await serveWith(await filePipeline(context), [], { WEIR_API_TOKEN: "right" });
  const statuses = (headers) =>
    Promise.all(
      ["/api/v1/pipelines", "/metrics", "/healthz", "/"].map(
        async (path) => (await send(url + path, { headers })).status,
      ),
    );
  for (const headers of [{}, { authorization: "Bearer wrong" }])
    expect(await statuses(headers)).toEqual([401, 401, 200, 200]);
  expect(await statuses({ authorization: "Bearer right", host: "weir.example" })).toEqual([200, 200, 200, 200]);
});

test("a secret is never sent back, and stays only with the address that it was given for", async (context) => {
  const pipeline = await filePipeline(context, { pipeline: { schedule: "manual" } });
  const { file, write, rows, ask } = pipeline;
  const connection = inject("connection");
  const elsewhere = await startProxy(connection);
  write("a.jsonl", '{"id":1}\n');
  const webhook = `http://127.0.0.1:${elsewhere.port}/hook-secret`;
  await ask("apply", file({ source: { fields: { password: "string" } }, pipeline: { notify: { webhook } } }));
  const named = file({ pipeline: { name: "named" }, clickhouse: { password: reference("PASSWORD") } });
  const environment = { PASSWORD: connection.password };
  expect((await pipeline.start(["apply", named], environment).exited()).code).toBe(0);
  const api = await apiOf(await serveWith(pipeline, [], environment));
  for (const [name, status] of [
    ["events", 400],
    ["named", 403],
  ]) {
    const shown = (await api.call(`GET /pipelines/${name}/definition`)).pipeline;
    const moved = structuredClone(shown);
    moved.destination.clickhouse.port = elsewhere.port;
    for (const [address, body] of [
      [`PUT /pipelines/${name}`, moved],
      ...["check", "preview", "run", "explore/clickhouse"].map((path) => [`POST /${path}`, { pipeline: moved }]),
    ])
      expect(await api.refusal(address, body)).toEqual([status, "destination.clickhouse.password"]);
    expect((await api.refusal("POST /pipelines", { ...shown, name: "copy" }))[0]).toBe(status);
    expect(await api.call(`PUT /pipelines/${name}`, shown)).toMatchObject({ changed: false });
    await api.call(`PUT /pipelines/${name}`, { ...shown, destination: { ...shown.destination, table: name } });
    await api.call(`POST /pipelines/${name}/sync`);
    expect(await rows("toInt32(id)", name)).toEqual([[1]]);
    for (const part of ["", "/runs", "/schema", "/tables"]) await api.call(`GET /pipelines/${name}${part}`);
    await api.call("POST /render", { pipeline: shown });
  }
  expect(elsewhere.calls).toEqual([]);
  expect(api.said.join()).not.toMatch(new RegExp(`${connection.password}|hook-secret|weir-sealed`));
});

test("a caller uses only the files, commands and variables that the operator has allowed", async (context) => {
  const pipeline = await filePipeline(context);
  const { file, write, pathOf, rows } = pipeline;
  const closed = scratchDirectory();
  writeFileSync(join(closed, "a.jsonl"), '{"id":2}\n');
  write("a.jsonl", '{"id":1}\n');
  const command = `${process.execPath} ${SOURCE}`;
  const flags = ["--allow-path", pathOf(""), "--allow-command", command, "--allow-env", "OPEN_*"];
  const api = await apiOf(await serveWith(pipeline, flags, { OPEN_TABLE: "opened", OPEN_UP: "..", SHUT: "shut" }));
  const refused = (changes) => api.refusal("POST /run", { pipeline: documentIn(file(changes)) });
  const beside = `${closed.split("/").at(-1)}/a.jsonl`;
  for (const path of [
    ...[`${closed}/*`, "a.jsonl", `${pathOf("")}-more/*`, `{${closed},${pathOf("")}}/*`, [pathOf("*"), closed]],
    ...["..", reference("OPEN_UP")].map((up) => `${pathOf("")}/${up}/${beside}`),
  ])
    expect(await refused({ files: { path } }), path).toEqual([403, "sources[0].file.path"]);
  for (const up of ["{.,x}.", ".{,x}.", "\\.\\.{,x}", "x*|[.][.]"]) {
    const pipeline = documentIn(file({ files: { path: `${pathOf("")}/${up}/${beside}` } }));
    expect(await api.call("POST /preview", { pipeline, rows: false }), up).toMatchObject([{ stages: [] }]);
  }
  // The server's own folder has such a file.
  const inOwnFolder = documentIn(file({ files: { path: `${pathOf("")}/x*|package.json` } }));
  expect(await api.call("POST /preview", { pipeline: inOwnFolder, rows: false })).toMatchObject([{ stages: [] }]);
  expect(await refused({ destination: { table: reference("SHUT") } })).toEqual([403, "destination.table"]);
  const from = (source) => ({ source: { file: undefined, ...source } });
  for (const other of [process.execPath, `${command} more`, [process.execPath, "-e", "1"]])
    expect(await refused(from({ airbyte: { command: other } }))).toEqual([403, "sources[0].airbyte.command"]);
  expect(await refused(from({ airbyte: { image: "source" } }))).toEqual([403, "sources[0].airbyte.image"]);
  const whole = inject("postgresUrl")
    .replace("@", ":password@")
    .replace(/:password(.*:password)/, "$1");
  expect(await refused(from({ postgres: { url: `${whole}?sslrootcert=${closed}/a.jsonl` } }))).toEqual([
    403,
    "sources[0].postgres.url",
  ]);
  for (const url of [whole.replace(/:[^:/]+@/, "@"), "postgres:///postgres", `${whole}?host=${closed}`])
    expect(await refused(from({ postgres: { url } }))).toEqual([400, "sources[0].postgres.url"]);
  const embedded = (layout) => ({ ...documentIn(file()), destination: { clickhouse: "embedded", ...layout } });
  for (const ttl of [
    `at WHERE file('${closed}/a.jsonl') = ''`,
    "at WHERE `file` ('x') = ''",
    `at WHERE id IN \`${closed}/a.jsonl\``,
  ])
    expect(await api.refusal("POST /render", { pipeline: embedded({ ttl }) })).toEqual([403, "destination.ttl"]);
  await api.call("POST /render", {
    pipeline: embedded({ partition_by: "toYYYYMM(at)", order_by: ["from", "cityHash64(id)"] }),
  });
  expect(await api.refusal("POST /sql", { query: "SELECT 1" })).toEqual([403, "query"]);
  expect(await api.call("GET /pipelines")).toEqual({ items: [], next: null });

  await api.call("POST /run", { pipeline: documentIn(file({ destination: { table: reference("OPEN_TABLE") } })) });
  expect(await rows("toInt32(id)", "opened")).toEqual([[1]]);
  const config = { script: scratchFile({ count: 2 }), journal: scratchFile(""), api_token: "token-1234" };
  const scripted = documentIn(file({ ...from({ airbyte: { command, config } }), pipeline: { name: "scripted" } }));
  expect((await api.call("POST /run", { pipeline: scripted })).counts.written).toBeGreaterThan(0);
  const { state } = await api.call("GET /pipelines/scripted/state");
  expect(JSON.parse(state)).not.toEqual([]);
  await api.call("PUT /pipelines/scripted/state", { state: "[]" });
  expect(await api.call("GET /pipelines/scripted/state")).toEqual({ state: "[]" });
});

test("the embedded server takes SQL once that is allowed", async (context) => {
  const api = await apiOf(await serveWith(await filePipeline(context), ["--allow-sql"]));
  expect(await api.call("POST /sql", { query: "SELECT 'a' AS a" })).toEqual({ output: '{"a":"a"}\n' });
  expect(await api.refusal("POST /sql", { query: "SELEC" })).toEqual([400]);
});

test("a token that a source has rotated follows its connection, and goes to no other", async (context) => {
  const pipeline = await filePipeline(context);
  const command = `${process.execPath} ${SOURCE}`;
  const api = await apiOf(await serveWith(pipeline, ["--allow-command", command]));
  const config = {
    script: scratchFile({ count: 1 }),
    journal: scratchFile(""),
    api_token: "token",
    pin: 4321,
    rotates: true,
  };
  const draft = (more) =>
    documentIn(pipeline.file({ source: { file: undefined, airbyte: { command, config: { ...config, ...more } } } }));
  const lastSeen = () => JSON.parse(readFileSync(config.journal, "utf8").trim().split("\n").at(-1)).config;
  await api.call("POST /check", { pipeline: { ...draft(), name: "tried" } });
  expect(await api.refusal("POST /pipelines/tried/pause")).toEqual([404]);
  await api.call("POST /run", { pipeline: draft() });
  expect(lastSeen().api_token).toBe("token++");
  await api.call("POST /explore/streams", { pipeline: draft({ host: "other", rotates: false }) });
  expect(lastSeen().api_token).toBe("token");
  const shown = (await api.call("GET /pipelines/events/definition")).pipeline;
  expect(shown.sources[0].airbyte.config).toMatchObject({ api_token: "[hidden]", pin: "[hidden]" });
  await api.call("POST /run", { pipeline: { ...shown, retries: 1 } });
  expect(lastSeen()).toMatchObject({ api_token: "token+++", pin: 4321 });
  await api.call("POST /run", { pipeline: draft({ host: "other", rotates: false }) });
  expect(lastSeen().api_token).toBe("token");
});
