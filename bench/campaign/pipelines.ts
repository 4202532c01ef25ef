// The campaign's pipelines, each beside a plain model of what it must make of a history.
import type { Counts } from "../../scheduler/counts.ts";
import { type History, REFUSED_AMOUNT, WINDOW_MS } from "./events.ts";

export const DATABASE = "campaign";

/** It keeps no tokens and has no row ids, so only Weir's own care keeps a batch from landing twice. */
export const GIVEN_TABLE = `CREATE TABLE ${DATABASE}.given
  (n Int64, account Int64, amount Int32, CONSTRAINT sane CHECK amount != ${REFUSED_AMOUNT})
  ENGINE = MergeTree PARTITION BY n % 2 ORDER BY account`;

export interface Model {
  rows: object[];
  counts: Partial<Counts>;
}

export interface Subject {
  name: string;
  /** Where its rows are read. */
  view: string;
  /** By topic. */
  sources: Record<string, object>;
  join?: object;
  destination?: object;
  model(history: History): Model;
}

const dedup = { key: "id", window: `${WINDOW_MS}ms`, time_field: "at", lateness: "3m" };

const appended = ({ events, broken }: History) => ({
  read: events.length + broken,
  written: events.length,
  dead_letters: broken,
});

function windowed(history: History): Model {
  const rows = [...new Set(history.events)];
  const duplicates = history.events.length - rows.length;
  return { rows, counts: { ...appended(history), written: rows.length, duplicates } };
}

/** Its replicas split the partitions, from each change of their number until the next stray. */
export const SPLIT: Subject = { name: "split", view: "split", sources: { keyed: { dedup } }, model: windowed };

export const SUBJECTS: Subject[] = [
  {
    name: "append",
    view: "append",
    sources: { events: {} },
    model: (history) => ({ rows: history.events, counts: appended(history) }),
  },
  {
    name: "dedupe",
    view: "dedupe_current",
    sources: { events: {} },
    destination: { mode: "dedupe", primary_key: "account", cursor: "n" },
    model(history) {
      const latest = new Map(history.events.toSorted((a, b) => a.n - b.n).map((event) => [event.account, event]));
      return { rows: [...latest.values()], counts: appended(history) };
    },
  },
  { name: "window", view: "window", sources: { events: { dedup } }, model: windowed },
  SPLIT,
  {
    name: "join",
    view: "join",
    sources: { events: { dedup }, users: {} },
    join: {
      left: { source: "events", key: "user_id", window: "1d" },
      right: { source: "users", key: "user_id", window: "1d" },
    },
    model({ events, users, broken }) {
      const firsts = [...new Set(events)];
      const rows = firsts
        .filter(({ user_id }) => users[user_id])
        .map((event) => ({ ...event, ...users[event.user_id] }));
      const counts = {
        read: events.length + broken + users.length,
        written: rows.length,
        duplicates: events.length - firsts.length,
        dead_letters: broken,
        waiting: firsts.length - rows.length,
        right_records: users.length,
      };
      return { rows, counts };
    },
  },
  {
    name: "given",
    view: "given",
    sources: { events: {} },
    model(history) {
      const { read } = appended(history);
      const rows = history.events
        .filter(({ amount }) => amount !== REFUSED_AMOUNT)
        .map(({ n, account, amount }) => ({ n, account, amount }));
      return { rows, counts: { read, written: rows.length, dead_letters: read - rows.length } };
    },
  },
];

/** What a change of config can vary. */
export interface Settings {
  batch: { max_rows: number; max_delay: string };
  order_by?: string[];
  replicas: number;
}

export const FIRST_SETTINGS: Settings = { batch: { max_rows: 500, max_delay: "500ms" }, replicas: 2 };

export function pipelineFile(
  { name, sources, join, destination }: Subject,
  { replicas, ...settings }: Settings,
  broker: string,
  clickhouse: object,
): object {
  return {
    name,
    replicas,
    sources: Object.entries(sources).map(([topic, more]) => ({
      name: topic,
      kafka: { brokers: [broker], topic },
      ...more,
    })),
    join,
    destination: { clickhouse, database: DATABASE, table: name, ...destination, ...settings },
  };
}
