import knex, { type Knex } from "knex";
import { MIGRATIONS, MIGRATIONS_TABLE } from "../../migrations/index.ts";
import { ConfigError } from "../../spec/parse.ts";
import { explainPostgres } from "../errors.ts";
import { sheddingDeadConnections } from "./dead-connections.ts";
import { withTransactionSettings } from "./transactions.ts";

/** "weir" in ASCII. */
const MIGRATION_LOCK = 0x77656972;
/** Failures reach the caller. Knex would also print them, on stdout. */
const QUIET = { log: { warn() {}, error() {}, deprecate() {} }, compileSqlOnError: false };

const migrationSource: Knex.MigrationSource<keyof typeof MIGRATIONS> = {
  getMigrations: async () => Object.keys(MIGRATIONS) as (keyof typeof MIGRATIONS)[],
  getMigrationName: (name) => name,
  getMigration: async (name) => ({
    ...MIGRATIONS[name],
    down: () => Promise.reject(new Error("Migrations only go forward.")),
  }),
};

/** One transaction under a lock, so that workers can start together and a crash leaves nothing half made. */
async function migrate(db: Knex): Promise<Knex> {
  await db.transaction(async (transaction) => {
    // A process that starts on a busy machine can stand still for long, and nothing would try again.
    await transaction.raw("set local idle_in_transaction_session_timeout = '45s'");
    await transaction.raw(`select pg_advisory_xact_lock(${MIGRATION_LOCK})`);
    const applied = (await transaction.schema.hasTable(MIGRATIONS_TABLE))
      ? await transaction(MIGRATIONS_TABLE).select("name")
      : [];
    if (applied.some(({ name }) => !(name in MIGRATIONS)))
      throw new ConfigError("The store was written by a newer Weir. Upgrade this one.");
    if (applied.length < Object.keys(MIGRATIONS).length)
      await transaction.migrate.latest({ migrationSource, tableName: MIGRATIONS_TABLE });
  });
  return db;
}

const connect = (url: string, connectionsMax: number, queryMsMax: number) =>
  knex({
    ...QUIET,
    client: "pg",
    connection: {
      connectionString: url,
      application_name: "weir",
      keepAlive: true,
      connectionTimeoutMillis: 10_000,
      query_timeout: queryMsMax,
    },
    pool: { min: 0, max: connectionsMax, ...sheddingDeadConnections(url) },
  });

/** Leases are renewed on a connection of their own, so that they never wait behind a pipeline's writes. */
export const openHeartbeats = (url: string) => connect(url, 1, 7000);

export async function openPostgres(url: string): Promise<Knex> {
  if (!/^postgres(ql)?:\/\//.test(url))
    throw new ConfigError("DATABASE_URL must begin with postgres:// or postgresql://.");
  const db = withTransactionSettings(connect(url, 8, 60_000));
  return migrate(db).catch(async (error) => {
    await db.destroy();
    throw error instanceof ConfigError
      ? error
      : new Error(`The store at DATABASE_URL cannot be opened: ${explainPostgres(error)}`, { cause: error });
  });
}

export async function openEmbeddedStore(directory: string): Promise<Knex> {
  const [{ openPGlite }, { default: client }] = await Promise.all([import("./embedded.ts"), import("knex-pglite")]);
  const pglite = await openPGlite(directory);
  return migrate(knex({ ...QUIET, client, connection: () => ({ pglite }) as Knex.StaticConnectionConfig }));
}
