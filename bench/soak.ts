// `npm run soak -- [--minutes 30]`: a window and a join at full rate. Fails if anything that should stay flat has grown.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import pg from "pg";
import { startKafka } from "../tools/servers.ts";
import { openSocketsOf, residentMegabytesOf } from "./measure.ts";
import { produce } from "./produce.ts";
import { row, whole } from "./report.ts";
import { openStand, startScheduler } from "./stand.ts";

/** How far the mean of the last third may be above that of the middle one. The first is for warming up. */
const MARGIN = 0.25;
const SAMPLE_MS = 2000;
const INTERVALS = 15;
const USERS = 100_000;
const BLOCK = 5000;
const EVENTS_PER_USER = 20;
/** Enough that the pipelines never run dry, and far less than Kafka retains. */
const BACKLOG_MAX = 1_500_000;
const RETENTION = [
  ...[`log.retention.bytes=${96 * 2 ** 20}`, `log.segment.bytes=${16 * 2 ** 20}`],
  ...["log.retention.check.interval.ms=2000", "log.segment.delete.delay.ms=1000"],
];
const TABLES = ["windowed", "joined"];

const { values: flags } = parseArgs({ options: { minutes: { type: "string", default: "30" } } });
const durationMs = Number(flags.minutes) * 60_000;
if (!(durationMs >= 60_000)) throw new Error("--minutes must be at least 1.");

const [stand, kafka] = await Promise.all([openStand(), startKafka(RETENTION)]);
const store = new pg.Pool({ connectionString: stand.environment.DATABASE_URL });
const ending = new AbortController();
const sent = { events: 0, users: 0 };
let leastRead = 0;

function lines(count: number, line: () => string): string {
  return `${Array.from({ length: count }, line).join("\n")}\n`;
}

/** Every sixth has the id of the one before. */
function eventLine(nowMs: number): string {
  const n = sent.events++;
  return `{"id":${n % 6 === 5 ? n - 1 : n},"minute":${Math.floor(nowMs / 60_000)},"user_id":${n % USERS},"amount":${n % 997}.5,"page":"/item/${n % 5003}"}`;
}

const userLine = () => `{"user_id":${sent.users++ % USERS},"name":"user ${sent.users}"}`;

async function* blocks(isWanted: () => boolean, block: (nowMs: number) => string): AsyncGenerator<string> {
  while (!ending.signal.aborted) {
    if (isWanted()) yield block(Date.now());
    else await sleep(50);
  }
}

async function applyPipelines(): Promise<void> {
  const source = (topic: string) => ({ name: topic, kafka: { brokers: [kafka.broker], topic } });
  const join = {
    left: { source: "events", key: "user_id", window: "10s" },
    right: { source: "users", key: "user_id", window: "1h" },
  };
  const stages = [
    { sources: [{ ...source("events"), dedup: { key: "id", window: "5s", lateness: "10s" } }] },
    { sources: [source("events"), source("users")], join },
  ];
  for (const [index, table] of TABLES.entries()) {
    const file = await stand.pipeline({}, { table, partition_by: "assumeNotNull(minute)" }, stages[index]);
    const [code] = await startScheduler(["apply", file], stand.environment).exited;
    if (code !== 0) throw new Error(`The pipeline into ${table} was refused.`);
  }
}

/** As a user's retention would, to spare the disk. */
async function dropOldPartitions(): Promise<void> {
  const old = await stand.cells(`SELECT DISTINCT table, partition FROM system.parts WHERE active AND database = 'bench'
    AND table IN ('${TABLES.join("', '")}') AND toInt64OrZero(partition) < intDiv(toUnixTimestamp(now()), 60) - 1`);
  for (const [table, minute] of old) await stand.command(`ALTER TABLE bench.${table} DROP PARTITION ${minute}`);
}

async function sample(pid: number | undefined) {
  const { rows } = await store.query(`select pg_database_size(current_database()) as bytes,
    min(coalesce((counts ->> 'read')::bigint, 0) - coalesce((counts ->> 'right_records')::bigint, 0)) as read from weir_pipelines`);
  const [[parts, stateRows]] = await stand.rows(
    "SELECT count(), sumIf(rows, startsWith(table, '_weir_')) FROM system.parts WHERE active AND database = 'bench'",
  );
  const rate = ((Number(rows[0].read) - leastRead) * 1000) / SAMPLE_MS;
  leastRead = Number(rows[0].read);
  return {
    "Events a second": rate,
    "RSS, MB": residentMegabytesOf(pid),
    Sockets: openSocketsOf(pid),
    "Store, KB": rows[0].bytes / 1024,
    "State rows": stateRows,
    Parts: parts,
  };
}

type Sample = Awaited<ReturnType<typeof sample>>;
const meansOf = (some: Sample[]) =>
  Object.keys(some[0]).map((name) => some.reduce((sum, one) => sum + one[name as keyof Sample], 0) / some.length);

async function watch(pid: number | undefined): Promise<Sample[]> {
  const samples = [await sample(pid)];
  const names = Object.keys(samples[0]);
  row("Until", ...names);
  row("---", ...names.map(() => "--:"));
  const startMs = Date.now();
  for (let interval = 1; interval <= INTERVALS; interval++) {
    const first = samples.length;
    do {
      await sleep(Math.max(0, startMs + samples.length * SAMPLE_MS - Date.now()));
      samples.push(await sample(pid));
      await dropOldPartitions();
    } while (samples.length * SAMPLE_MS <= (durationMs * interval) / INTERVALS);
    row(`${whole((Date.now() - startMs) / 1000)} s`, ...meansOf(samples.slice(first)).map(whole));
  }
  return samples;
}

function judge(samples: Sample[]): string[] {
  const third = Math.floor(samples.length / 3);
  const [middle, last] = [samples.slice(third, 2 * third), samples.slice(2 * third)].map(meansOf);
  row("Middle third", ...middle.map(whole));
  row("Last third", ...last.map(whole));
  const [rate, ...gauges] = Object.keys(samples[0]);
  // A window holds a span of time, so its rows follow the rate.
  const allowed = (name: string) => (1 + MARGIN) * (name === "State rows" ? last[0] / middle[0] : 1);
  return [
    // What has stopped is flat too.
    ...(last[0] > middle[0] / 2 ? [] : [`${rate} fell by half or more.`]),
    ...gauges
      .filter((name, index) => !(last[index + 1] <= middle[index + 1] * allowed(name)))
      .map((name) => `${name} grew by more than ${MARGIN * 100}%.`),
  ];
}

try {
  await produce(kafka.broker, "users", [lines(USERS, userLine)]);
  await produce(kafka.broker, "events", [lines(BLOCK, () => eventLine(Date.now()))]);
  await applyPipelines();
  const worker = startScheduler(["serve", "--port", "0"], stand.environment);
  const events = blocks(
    () => sent.events - leastRead < BACKLOG_MAX,
    (nowMs) => lines(BLOCK, () => eventLine(nowMs)),
  );
  const users = blocks(
    () => sent.users - USERS < sent.events / EVENTS_PER_USER,
    () => lines(BLOCK, userLine),
  );
  const producing = Promise.all([produce(kafka.broker, "events", events), produce(kafka.broker, "users", users)]);
  const samples = await watch(worker.child.pid).finally(() => {
    ending.abort();
    return Promise.all([producing, worker.stop()]);
  });
  const problems = judge(samples);
  console.log(`\n${whole(leastRead)} events. ${problems.join(" ") || `Nothing grew by more than ${MARGIN * 100}%.`}`);
  process.exitCode = problems.length > 0 ? 1 : 0;
} finally {
  await store.end();
  await Promise.all([stand.close(), kafka.stop()]);
}
