import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { said } from "../dist/tools/servers.js";
import { destination, scratchDirectory, scratchFile } from "./support/connector.ts";
import { pipelineFrom } from "./support/scheduler.ts";

const exec = promisify(execFile);
const { scripts: _, ...manifest } = JSON.parse(readFileSync("package.json", "utf8"));

/** Unpacks `npm pack` outside the checkout, with only the packages that it declares, less `lacking`. */
async function install(...lacking) {
  const [source, cwd] = [scratchDirectory(), scratchDirectory()];
  // With no scripts: they would build again, under the other tests.
  writeFileSync(join(source, "package.json"), JSON.stringify(manifest));
  for (const path of manifest.files) cpSync(path, join(source, path), { recursive: true });
  const { stdout: tarball } = await exec("npm", ["pack", "--silent", source], { cwd });
  await exec("tar", ["-xzf", tarball.trim(), "--strip-components=1"], { cwd });
  for (const name of Object.keys(manifest.dependencies).filter((name) => !lacking.includes(name))) {
    mkdirSync(dirname(join(cwd, "node_modules", name)), { recursive: true });
    symlinkSync(resolve("node_modules", name), join(cwd, "node_modules", name));
  }
  // vitest's NODE_PATH would lead back to the checkout.
  const optionsWith = (environment) => ({ cwd, env: { PATH: process.env.PATH, ...environment } });
  const pathOf = (program) => join(cwd, manifest.bin[program]);
  return {
    run: (program, args, environment = {}) => exec(pathOf(program), args, optionsWith(environment)),
    start: (program, args, environment = {}) => spawn(pathOf(program), args, optionsWith(environment)),
  };
}

const oneEvent = () => ({ file: { path: scratchFile('{"id":1}\n') } });

test("from the tarball, both programs load rows and the web UI is served", async (context) => {
  const { run, start } = await install();
  const { database, sql } = destination();
  const config = scratchFile({ ...inject("connection"), database, threads: 2 });
  const writing = run("connector", ["write", "--config", config, "--catalog", resolve("examples/catalog.json")]);
  writing.child.stdin.end('{"type":"RECORD","record":{"stream":"events","data":{"id":7},"emitted_at":1}}\n');
  await writing;
  expect(await sql(`SELECT toString(id) AS id FROM ${database}.events`)).toEqual([{ id: "7" }]);

  const { file, environment, hasRows } = await pipelineFrom(context, oneEvent);
  const server = start("scheduler", ["serve", "--port", "0", file()], environment);
  const exited = once(server, "exit");
  onTestFinished(() => server.kill("SIGKILL") && exited);
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  await said(server, server.stderr, "Serving on");
  await hasRows("toString(id)", [["1"]]);
  const [url] = /http:[^"]+/.exec(log);
  const files = [...(await (await fetch(url)).text()).matchAll(/(?:src|href)="(.*?)"/g)].map(([, path]) => path);
  const statuses = await Promise.all(files.map(async (path) => (await fetch(new URL(path, url))).status));
  expect(statuses).toEqual([200, 200, 200]);
});

test("without the optional packages, what needs one says how to get it, and the rest works", async (context) => {
  const { run } = await install("lz4-napi", "snappy");
  const { file, environment, hasRows } = await pipelineFrom(context, oneEvent);
  await run("scheduler", ["run", file()], environment);
  await hasRows("toString(id)", [["1"]]);

  const engines = Object.entries(manifest.optionalDependencies).map((entry) => entry.join("@"));
  const embedded = file({ pipeline: { name: "other" }, destination: { clickhouse: "embedded" } });
  await expect(run("scheduler", ["run", embedded], environment)).rejects.toThrow(`npm install ${engines.join(" ")}`);

  const tables = [{ name: "weir_migrations", mode: "append", table: "copy" }];
  const sources = [{ name: "store", postgres: { url: environment.DATABASE_URL, tables } }];
  const spooled = file({ pipeline: { name: "third", sources } });
  await expect(run("scheduler", ["run", spooled], environment)).rejects.toThrow(/lz4-napi.*--include=optional/);
});
