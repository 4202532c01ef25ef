import { startServer } from "./server.ts";

const user = (name, grants, profile = "default") => `<${name}>
  <password>${name}-secret</password><profile>${profile}</profile><networks><ip>127.0.0.1</ip></networks>
  <grants>${[...grants, "TABLE ENGINE ON *"].map((grant) => `<query>GRANT ${grant}</query>`).join("")}</grants>
</${name}>`;

/** One server for all the tests that do not break it. It is not on UTC, so that a reliance on that would show. */
export default async function setup(project) {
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
  return server.stop;
}
