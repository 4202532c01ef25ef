import type { Knex } from "knex";

const STATEMENTS = [
  `create table weir_queues (
    pipeline uuid references weir_pipelines on delete cascade,
    channel text,
    is_open boolean not null,
    size_max bigint not null,
    size bigint not null default 0,
    first_record bigint not null default 0,
    end_record bigint not null default 0,
    primary key (pipeline, channel)
  )`,
  `create table weir_queue_entries (
    pipeline uuid,
    channel text,
    end_record bigint,
    time_ms bigint not null,
    bytes bytea not null,
    primary key (pipeline, channel, end_record),
    foreign key (pipeline, channel) references weir_queues on delete cascade
  )`,
  "alter table weir_queue_entries alter bytes set storage external",
];

export async function up(db: Knex): Promise<void> {
  for (const statement of STATEMENTS) await db.raw(statement);
}
