// A filter with computed fields, and a join, beside plain ingest of the same topic.
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { measure } from "./measure.ts";
import { produce } from "./produce.ts";
import { type Job, race } from "./race.ts";
import { recordLines, SHAPES, type Shape, USERS } from "./shapes.ts";
import { openStand, SCHEDULER } from "./stand.ts";
import { JOIN, userLines } from "./users.ts";

const FILTER = "user_id >= 0 and event != 'no such event'";
const COMPUTED = { region: "upper(country)", gross: "amount * 1.2", kind: "is_test ? 'test' : 'live'" };

const [stand, kafka] = await Promise.all([openStand(), startKafka()]);
const { broker } = kafka;
const sourceOf = (name: string, topic = name) => ({ name, kafka: { brokers: [broker], topic } });

/** It counts the events that a filter on every fifth user keeps. */
function* eventLines(shape: Shape, sent: { kept: number }): Iterable<string> {
  for (const lines of recordLines(shape, Number(flags.seed))) {
    yield lines.replace(/"user_id":(\d+)/g, (_, id) => {
      if (id % 5 !== 0) sent.kept++;
      return `"user_id":${id % USERS}`;
    });
  }
}

async function compare(title: string, records: number, areUsersFirst: boolean): Promise<void> {
  const [events, users] = ["events", "users"].map((name) => sourceOf(name, `${name}_${records}`));
  const sent = { kept: 0 };
  const sends = [
    () => produce(broker, users.kafka.topic, userLines()),
    () => produce(broker, events.kafka.topic, eventLines({ ...SHAPES[0], records }, sent)),
  ];
  for (const send of areUsersFirst ? sends : sends.reverse()) await send();
  const job = (name: string, more: object): Job => ({
    name,
    rows: records,
    run: async () =>
      measure(
        SCHEDULER,
        ["run", await stand.pipeline(events, { table: "events" }, more)],
        undefined,
        stand.environment,
      ),
  });
  const filtered = (name: string, filter: string) =>
    job(name, { sources: [{ ...events, filter }], transform: { set: COMPUTED } });
  const joined = (name: string, more = {}) => job(name, { sources: [events, users], join: { ...JOIN, ...more } });
  const others = areUsersFirst
    ? [
        filtered("Filter that keeps all, 3 computed fields", FILTER),
        {
          ...filtered("Filter that drops a fifth, 3 computed fields", `${FILTER} and user_id % 5 != 0`),
          rows: sent.kept,
        },
      ]
    : [joined("Join, past a budget of 64 MB", { memory_mb: 64 })];
  await race(stand, title, records, [job("Plain ingest", {}), joined("Join"), ...others]);
}

try {
  const records = Math.round(SHAPES[0].records * Number(flags.scale));
  if (flags.shape !== "waiting") await compare("Stages, with the users first", records, true);
  if (flags.shape !== "lookup") await compare("Stages, with every event waiting for its user", records / 8, false);
} finally {
  await Promise.all([stand.close(), kafka.stop()]);
}
