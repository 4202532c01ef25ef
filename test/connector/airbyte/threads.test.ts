import { openSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { destination, scratchFile } from "../../support/connector.ts";
import {
  dedupeStream,
  EMITTED_AT,
  INTEGER,
  NUMBER,
  range,
  record,
  STRING,
  seeded,
  settings,
  state,
  status,
  stream,
} from "../../support/messages.ts";

const FIELDS = { id: INTEGER, at: INTEGER, text: STRING, amount: NUMBER };
const events = stream(FIELDS);
const catalog = [events, stream(FIELDS, { name: "plain" }), dedupeStream(FIELDS, ["id"], "at", { name: "latest" })];
const names = catalog.map(({ stream }) => stream.name);
const windowed = { ...settings({ dedup: { key: ["id"], window: "1h" } }), record_window_size: 3000 };

/** Runs of one stream and stretches of all three, with repeats, missing keys, misfits, states and blank lines. */
function mixedInput(count) {
  const below = seeded(count);
  const sent = Object.fromEntries(names.map((name) => [name, []]));
  const lines = [];
  const counts = [];
  const counted = { events: 0, plain: 0, latest: 0 };
  for (const at of range(count)) {
    const name = names[(at >> 10) % 2 === 0 ? (at >> 11) % 3 : below(3)];
    const text = at === count >> 1 ? "long".repeat(2 ** 21) : `é"${"x".repeat(below(200))}`;
    const data = { id: below(50) === 0 ? null : below(count / 4), at, text, amount: below(20) === 0 ? "bad" : at };
    sent[name].push(data);
    lines.push(record(data, { stream: name, emitted_at: EMITTED_AT + at }));
    if (below(300) === 0) lines.push("\r", JSON.stringify(status("RUNNING", name)));
    if (below(500) > 0) continue;
    lines.push(JSON.stringify(state(at, name)));
    counts.push([at, sent[name].length - counted[name]]);
    counted[name] = sent[name].length;
  }
  return { text: lines.join("\n"), sent, counts };
}

const COLUMNS =
  "toInt32(at), toInt32(id), toInt32(lengthUTF8(text)), toInt32(amount), toInt32(_airbyte_meta LIKE '%NULLED%')";
const rowOf = ({ at, id, text, amount }) => [
  at,
  id,
  text.length,
  amount === "bad" ? null : at,
  Number(amount === "bad"),
];

test.each(["pipe", "file"])("threads give the rows, states and counts that one would, from a %s", async (kind) => {
  const { text, sent, counts } = mixedInput(40_000);
  const target = destination({ ...windowed, threads: 3 });
  const run =
    kind === "pipe"
      ? await target.attempt(catalog, [Buffer.from(text)])
      : await target.start(catalog, {}, openSync(scratchFile(text), "r")).exited();
  expect(run.code, run.stdout.slice(-500)).toBe(0);
  expect(run.states.map(({ id, destinationStats }) => [id, destinationStats.recordCount])).toEqual(counts);

  const seen = new Set();
  const firsts = sent.events.filter(({ id }) => id === null || (!seen.has(id) && seen.add(id)));
  expect(await target.rows(COLUMNS)).toEqual(firsts.map(rowOf));
  const keyless = sent.events.filter(({ id }) => id === null).length;
  expect(run.warnings).toContain(`Stream events: ${keyless} records had no dedup.key, so they were all kept.`);

  const byId = await target.rows("_airbyte_raw_id, toInt32(at)", "plain");
  expect(byId.map(([, at]) => at)).toEqual(sent.plain.map(({ at }) => at));
  expect(await target.rows(COLUMNS, "plain")).toEqual(sent.plain.map(rowOf));
  // The rows of one insert share the end of their ids.
  const batches = await target.sql(
    `SELECT count() AS size FROM ${target.database}.plain GROUP BY right(_airbyte_raw_id, 18)`,
  );
  expect(Math.max(...batches.map(({ size }) => size))).toBeLessThanOrEqual(3000);

  const latest = new Map(sent.latest.map((data) => [data.id ?? `alone ${data.at}`, data.at]));
  const stored = await target.rows("toInt32(at)", "latest FINAL");
  expect(stored.flat()).toEqual([...latest.values()].sort((a, b) => a - b));
});

test.each([
  ["broken JSON", '{"type":"RECORD","record":}', "Line 20002 of the input is not valid JSON at byte 27"],
  ["another encoding", Buffer.from(`${record({ text: "é" })}\n`, "latin1"), "Line 20002 of the input cannot be loaded"],
  [
    "an unknown stream",
    record({}, { stream: "other" }),
    'Line 20002 of the input cannot be loaded: its stream "other"',
  ],
  [
    "a bad state",
    { type: "STATE", state: { type: "STREAM" } },
    "Line 20002 of the input cannot be loaded: state.stream",
  ],
])("with threads, %s is named by its line, and only what came before it is stored", async (_, fault, message) => {
  const target = destination({ threads: 2 });
  const lines = (from) => range(20_000, from).map((id) => record({ id }));
  const run = await target.attempt(events, [lines(0).join("\n"), state(1), fault, lines(20_000).join("\n"), state(2)]);
  expect(run.error.message).toContain(message);
  expect(run.states.map(({ id }) => id)).toEqual([1]);
  expect((await target.rows("toInt32(id)")).flat()).toEqual(range(20_000));
});

/** A busy machine of eight cores, which tells of each thread. */
const LARGE_MACHINE = `
  require("node:os").availableParallelism = () => 8;
  performance.eventLoopUtilization = () => ({ utilization: 1 });
  process.on("worker", () => console.error("thread"));`;

test("threads that start in mid-stream go on with its rows, states and window", async () => {
  vi.stubEnv("NODE_OPTIONS", `--require ${scratchFile(LARGE_MACHINE)}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const target = destination(windowed);
  const text = "x".repeat(10_000);
  const messages = range(8000).flatMap((at) => [
    record({ id: at % 7500, at, text }),
    ...(at % 100 === 99 ? [state(at)] : []),
  ]);
  const run = await target.sync(events, messages);
  expect(run.stderr).toBe("thread\n".repeat(3));
  expect(run.states.map(({ id, destinationStats }) => [id, destinationStats.recordCount])).toEqual(
    range(80).map((index) => [100 * index + 99, 100]),
  );
  expect((await target.rows("toInt32(at)")).flat()).toEqual(range(7500));
});

test("threads hold nothing back while the source is silent", async () => {
  const target = destination({ threads: 2 });
  const run = target.start(events).send(record({ id: 1 }), state(1));
  await run.echoed(1);
  expect(await target.rows("toInt32(id)")).toEqual([[1]]);
  expect((await run.end()).code).toBe(0);
});
