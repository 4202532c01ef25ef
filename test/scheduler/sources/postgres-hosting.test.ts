import { spawn } from "node:child_process";
import { chmodSync, chownSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { freePort } from "../../../connector/engine/clickhouse/embedded.ts";
import { said, startPostgres } from "../../../tools/servers.ts";
import { scratchDirectory, scratchFile } from "../../support/connector.ts";
import { makeCertificates, needs } from "../../support/programs.ts";
import { needsPostgres, queryPostgres } from "../../support/scheduler.ts";
import { ids, postgresPipeline } from "./postgres-pipeline.ts";

const EVENTS = "create table events (id int primary key, at int); insert into events values (1, 1), (2, 2)";

/** In transaction mode, with one connection to each database. Returns what turns a URL into one that leads through it. */
async function startPgBouncer(context) {
  const program = needs(context, "pgbouncer", "apt-get install pgbouncer");
  const [cwd, port] = [scratchDirectory(), String(await freePort())];
  writeFileSync(
    join(cwd, "pgbouncer.ini"),
    `[databases]\n* = host=127.0.0.1 port=${new URL(inject("postgresUrl")).port} user=weir\n[pgbouncer]\nlisten_addr = 127.0.0.1
listen_port = ${port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n`,
  );
  chmodSync(cwd, 0o755);
  const user = process.getuid() === 0 ? ["-u", "nobody"] : [];
  const child = spawn(program, [...user, "pgbouncer.ini"], { cwd, stdio: ["ignore", "ignore", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  await said(child, child.stderr, "process up");
  return (url) => Object.assign(new URL(url), { port }).href;
}

test("the store and a source work behind PgBouncer, and leave no setting to its other clients", async (context) => {
  const { start, file, url, environment, rows } = await postgresPipeline(context, EVENTS);
  const pooled = await startPgBouncer(context);
  const settingsAt = (url) => queryPostgres(pooled(url), "select name from pg_settings where source = 'session'");
  const run = start(["run", file({ postgres: { url: pooled(url) } })], {
    DATABASE_URL: pooled(environment.DATABASE_URL),
  });
  expect((await run.exited()).code, run.stderr).toBe(0);
  expect(await rows("id")).toEqual(ids(1, 2));
  await queryPostgres(pooled(url), "insert into events values (3, 3)");
  // PgBouncer itself carries these from client to client.
  const isCarried = ({ name }) => /^(application_name|client_encoding)$/.test(name);
  for (const one of [url, environment.DATABASE_URL])
    expect((await settingsAt(one)).filter((setting) => !isCarried(setting))).toEqual([]);
});

async function ownServer(context) {
  needsPostgres(context);
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const sql = (text) => queryPostgres(server.url, text);
  await sql(EVENTS);
  return { ...server, sql };
}

test("the host's PG variables fill in a URL that lacks parts, and never reach the server of a whole one", async (context) => {
  const { start, file, url, rows } = await postgresPipeline(
    context,
    "create view events as select current_setting('weir.note', true) as note",
    { postgres: { tables: "events" } },
  );
  const whole = Object.assign(new URL(url), { password: "any" }).href;
  for (const [address, note] of [
    [url, "private"],
    [whole, null],
  ]) {
    const run = start(["run", file({ postgres: { url: address } })], { PGOPTIONS: "-c weir.note=private" });
    expect((await run.exited()).code, run.stderr).toBe(0);
    expect(await rows("note")).toEqual([[note]]);
  }
});

test("a host's own CA is asked for, and row security is warned of", async (context) => {
  const { url, sql, directory, restart } = await ownServer(context);
  const { ca, cert, key } = makeCertificates(context, "localhost");
  const { uid, gid } = statSync(directory);
  for (const [name, text] of Object.entries({ "server.crt": cert, "server.key": key })) {
    writeFileSync(join(directory, name), text, { mode: 0o600 });
    chownSync(join(directory, name), uid, gid);
  }
  await sql("create user reader; grant select on events to reader; alter table events enable row level security");
  await sql("alter system set ssl = on");
  await restart();
  const { attempt, file } = await postgresPipeline(context, "");
  const secured = `${url.replace("weir@127.0.0.1", "reader@localhost")}?sslmode=require`;
  const check = async (url) => (await attempt("check", file({ postgres: { url } }))).stdout;
  expect(await check(secured)).toMatch(/Add sslrootcert=FILE/);
  const trusting = `${secured}&sslrootcert=${scratchFile(ca)}`;
  expect(await check(trusting)).toMatch(/Row security may hide rows/);
  expect((await attempt("run", file({ postgres: { url: trusting } }))).stderr).toMatch(/Row security may hide rows/);
});
