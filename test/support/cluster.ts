import { freePort } from "../../connector/engine/clickhouse/embedded.ts";
import { startServer } from "../../dist/tools/clickhouse.js";
import { startProxy } from "./proxy.ts";

/** Two servers, which are the clusters `sharded` and `mirrored`. */
export async function startShards() {
  const password = "shared";
  const ports = [await freePort(), await freePort()];
  const replica = (port) =>
    `<replica><host>127.0.0.1</host><port>${port}</port><user>weir</user><password>${password}</password></replica>`;
  const sharded = ports.map((port) => `<shard>${replica(port)}</shard>`).join("");
  const configXml = `<remote_servers><sharded>${sharded}</sharded><mirrored><shard>${ports.map(replica).join("")}</shard></mirrored></remote_servers>`;
  return Promise.all(ports.map((tcpPort) => startServer({ tcpPort, password, configXml })));
}

/**
 * The embedded server has no Keeper, so it can run neither ON CLUSTER nor a replicated engine. This has the server parse
 * each such statement as sent, then runs it on both servers without those two. Inserts and reads pass untouched.
 */
export function clusterProxy(shards, cluster, losesReply = () => false) {
  const clause = ` ON CLUSTER \`${cluster}\``;
  return startProxy(shards[0].connection, async ({ sql, forward, isInsert, parameters }) => {
    if (!sql.includes(clause)) {
      const reply = await forward();
      return isInsert && losesReply() ? undefined : reply;
    }
    // Each node runs a queued statement under an id of its own, so none can refuse what another has run.
    parameters.delete("query_id");
    const parsed = await forward({ sql: `EXPLAIN AST ${sql}` });
    if (parsed.status !== 200 || sql.startsWith("SYSTEM SYNC")) return parsed;
    const local = sql.replace(clause, "").replace("ENGINE = Replicated", "ENGINE = ");
    const replies = await Promise.all(shards.map(({ connection }) => forward({ port: connection.port, sql: local })));
    return replies.find((reply) => reply.status !== 200) ?? replies[0];
  });
}
