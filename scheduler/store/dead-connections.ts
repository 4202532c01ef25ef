import type { Socket } from "node:net";
import type { Knex } from "knex";
import type pg from "pg";

const SILENCE_MS = 3000;
const IS_AT_WORK = `select from pg_stat_activity
  where pid = $1 and state not like 'idle%' and wait_event_type is distinct from 'Client'`;

/** The driver has these, though its types do not. */
type Client = pg.Client & { processID: number; readyForQuery: boolean };

async function isAtWork(client: Client, url: string): Promise<boolean> {
  const witness = new (client.constructor as typeof pg.Client)({
    connectionString: url,
    connectionTimeoutMillis: SILENCE_MS,
    query_timeout: SILENCE_MS,
  });
  try {
    await witness.on("error", () => {}).connect();
    return (await witness.query(IS_AT_WORK, [client.processID])).rowCount === 1;
  } finally {
    void witness.end();
  }
}

/** A query that is slow and one that is lost are both silent. Only the server can tell, over another connection. */
async function closeWhenLost(client: Client, url: string): Promise<void> {
  const { rows } = await client.query("select pg_backend_pid() as pid");
  // A pooler gives a number of its own, which the server does not know.
  if (rows[0].pid !== client.processID) return;
  const socket = client.connection.stream as Socket;
  socket.setTimeout(SILENCE_MS).on("timeout", async () => {
    if (client.readyForQuery) return;
    const { bytesRead } = socket;
    const isLost = !(await isAtWork(client, url).catch(() => true));
    if (isLost && socket.bytesRead === bytesRead) socket.destroy();
    else socket.setTimeout(SILENCE_MS);
  });
}

/** Options that rid a pool of half-open connections, as a failover or a firewall leaves them. */
export const sheddingDeadConnections = (url: string): Knex.PoolConfig => ({
  afterCreate: (client: Client, done: (error?: Error) => void) => closeWhenLost(client, url).then(() => done(), done),
  // One whose query has timed out still waits for the answer, and would keep each later query waiting too.
  validate: (client: Client) => client.readyForQuery,
});
