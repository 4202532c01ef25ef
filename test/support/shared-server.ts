import { startServer } from "../../dist/tools/clickhouse.js";
import { findProgram, startKafka, startPostgres } from "../../dist/tools/servers.js";

const user = (name, grants, profile = "default") => `<${name}>
  <password>${name}-secret</password><profile>${profile}</profile><networks><ip>127.0.0.1</ip></networks>
  <grants>${[...grants, "TABLE ENGINE ON *"].map((grant) => `<query>GRANT ${grant}</query>`).join("")}</grants>
</${name}>`;

/** One server of each kind for all the tests that do not break it. ClickHouse is not on UTC, so that a reliance on that would show. */
export default async function setup(project) {
  const kafka = findProgram("java") && findProgram("mvn") ? startKafka(["log.cleaner.backoff.ms=500"]) : undefined;
  const postgres = findProgram("initdb") ? startPostgres() : undefined;
  const server = await startServer({
    configXml: "<timezone>Asia/Kolkata</timezone>",
    usersXml: [
      user("airbyte", [
        "CREATE DATABASE ON *.*",
        "CREATE TABLE, ALTER TABLE, DROP TABLE, TRUNCATE, INSERT, SELECT ON granted.*",
      ]),
      user("no_create", ["SELECT, INSERT ON default.*"]),
      user("no_insert", ["CREATE TABLE, DROP TABLE, SELECT ON default.*"]),
    ].join(""),
  });
  project.provide("connection", server.connection);
  project.provide("broker", (await kafka)?.broker);
  project.provide("postgresUrl", (await postgres)?.url);
  return () => Promise.all([server, kafka, postgres].map(async (part) => (await part)?.stop()));
}
