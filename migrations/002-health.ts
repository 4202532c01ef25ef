import type { Knex } from "knex";

const STATEMENTS = [
  `alter table weir_pipelines
    add lag double precision,
    add waiting_since timestamptz,
    add letters_kept integer not null default 0`,
  `update weir_pipelines set
    lag = (activity ->> 'lag')::double precision,
    letters_kept = (select count(*) from weir_dead_letters where pipeline = weir_pipelines.id)`,
  `create table weir_samples (
    pipeline uuid references weir_pipelines on delete cascade,
    slot integer,
    tick integer not null,
    read bigint not null,
    written bigint not null,
    duplicates bigint not null,
    filtered bigint not null,
    dead_letters bigint not null,
    lag double precision,
    primary key (pipeline, slot)
  )`,
];

export async function up(db: Knex): Promise<void> {
  for (const statement of STATEMENTS) await db.raw(statement);
}
