import type { Knex } from "knex";

// A pipeline's own row is its first replica. The rows of the others outlive them, so that their epochs only rise.
const STATEMENTS = [
  "alter table weir_pipelines add turn_epoch integer",
  "alter table weir_runs add replica integer not null default 0",
  `create table weir_replicas (
    id uuid references weir_pipelines on delete cascade,
    replica integer,
    version integer not null,
    due_at timestamptz,
    retry_at timestamptz,
    failures integer not null default 0,
    tolerates_failures boolean not null default false,
    owner json,
    epoch integer not null default 0,
    turn_epoch integer,
    lease_until timestamptz,
    yield_until timestamptz,
    progress json,
    pending json,
    spool bytea,
    counts json not null default '{}',
    activity json,
    lag double precision,
    waiting_since timestamptz,
    last_error json,
    primary key (id, replica)
  )`,
  "alter table weir_replicas alter spool set storage external",
];

export async function up(db: Knex): Promise<void> {
  for (const statement of STATEMENTS) await db.raw(statement);
}
