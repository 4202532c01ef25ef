import pg from "pg";
import { onTestFinished } from "vitest";
import { makeDatabase, pipelineFrom, queryPostgres } from "../../support/scheduler.ts";

export async function postgresPipeline(context, setUp, options) {
  const pipeline = await pipelineFrom(context, (part) => ({ postgres: { url, ...part("postgres") } }), options);
  const url = await makeDatabase(`source_${pipeline.database}`);
  async function connect() {
    const client = new pg.Client(url);
    await client.connect();
    onTestFinished(() => client.end());
    return client;
  }
  const source = (sql) => queryPostgres(url, sql);
  await source(setUp);
  return { ...pipeline, url, source, connect };
}

export const ids = (...all) => all.map((id) => [id]);
