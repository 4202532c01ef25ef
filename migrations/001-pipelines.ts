import type { Knex } from "knex";

// json, not jsonb, which refuses the NUL that a field's name may hold.
const STATEMENTS = [
  `create table weir_pipelines (
    id uuid primary key,
    name text not null unique,
    version integer not null default 0,
    is_served boolean not null default false,
    schedule json,
    due_at timestamptz,
    retry_at timestamptz,
    is_sync_asked boolean not null default false,
    failures integer not null default 0,
    pause json,
    tolerates_failures boolean not null default false,
    owner json,
    epoch integer not null default 0,
    lease_until timestamptz,
    yield_until timestamptz,
    progress json not null,
    pending json,
    spool bytea,
    counts json not null default '{}',
    activity json,
    last_error json
  )`,
  "alter table weir_pipelines alter spool set storage external",
  `create table weir_versions (
    pipeline uuid references weir_pipelines on delete cascade,
    version integer,
    document json not null,
    created_at timestamptz not null default now(),
    primary key (pipeline, version)
  )`,
  `create table weir_schemas (
    pipeline uuid references weir_pipelines on delete cascade,
    stream text,
    version integer,
    status text not null,
    changes json not null,
    ddl json not null,
    mapping json,
    changed_at timestamptz not null default now(),
    primary key (pipeline, stream, version)
  )`,
  `create table weir_dead_letters (
    id bigint generated always as identity primary key,
    pipeline uuid not null references weir_pipelines on delete cascade,
    stream text not null,
    position text not null,
    reason text not null,
    bytes bytea,
    meta bytea,
    time_ms double precision not null,
    read_ms double precision not null,
    ordinal integer not null,
    created_at timestamptz not null default now()
  )`,
  "create index on weir_dead_letters (pipeline, id)",
  `create table weir_runs (
    id bigint generated always as identity primary key,
    pipeline uuid not null references weir_pipelines on delete cascade,
    cause text not null,
    status text not null default 'running',
    counts json not null default '{}',
    error text,
    log json,
    started_at timestamptz not null default now(),
    ended_at timestamptz
  )`,
  "create index on weir_runs (pipeline, id)",
  `create table weir_inbox (
    id bigint generated always as identity primary key,
    pipeline uuid not null references weir_pipelines on delete cascade,
    source text not null,
    delivery bigint,
    stream text,
    bytes bytea not null
  )`,
  "alter table weir_inbox alter bytes set storage external",
  "create index on weir_inbox (pipeline, source, delivery, id)",
  `create table weir_source_secrets (
    pipeline uuid references weir_pipelines on delete cascade,
    source text,
    sealed text not null,
    primary key (pipeline, source)
  )`,
  "create table weir_workers (id text primary key, owner json not null, seen_at timestamptz not null)",
];

export async function up(db: Knex): Promise<void> {
  for (const statement of STATEMENTS) await db.raw(statement);
}
