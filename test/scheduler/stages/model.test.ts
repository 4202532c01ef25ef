import { expect, inject, test } from "vitest";
import { JoinModel, WINDOWS } from "../../support/join-model.ts";
import { range, seeded } from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";
import { joinPipeline } from "../../support/scheduler.ts";

const SEED = Number(process.env.WEIR_TEST_SEED ?? 1);

test.for([
  ["inner", 256, "Weir's"],
  ["left", 1, "Weir's"],
  ["inner", 1, "a given"],
])(
  "a join that is %s, within %i MB, fills %s table as the model does",
  { timeout: 400_000 },
  async ([type, memory_mb, owner], context) => {
    const below = seeded(SEED + memory_mb + type.length);
    const stages = { filter: "flag > 0", dedup: { key: "event", window: `${WINDOWS.dedup}ms` } };
    const pipeline = await joinPipeline(context, {
      topics: {
        left: { partitions: 2 },
        right: { partitions: 2, config: { "cleanup.policy": "compact", "min.compaction.lag.ms": 1e12 } },
      },
      left: stages,
      right: stages,
      join: { type, memory_mb, left: { window: `${WINDOWS.left}ms` }, right: { window: `${WINDOWS.right}ms` } },
      pipeline: { transform: { set: { other: "right_n ?? -1", twice: "n * 2" }, select: ["n", "other", "twice"] } },
      destination: { batch: { max_rows: 400 } },
    });
    if (owner === "a given") await pipeline.give("(n Int32, other Int32, twice Int32) ENGINE = MergeTree ORDER BY n");
    const model = new JoinModel(type);
    let serial = 0;
    const logOf = (side, count, fromMs) =>
      range(count).map((index) => {
        const value = {
          id: below(900),
          event: below(1500),
          n: serial++,
          flag: below(60) === 0 ? "bad" : below(8),
          pad: "x".repeat(below(900)),
        };
        const lateMs = below(15) === 0 ? below(12_000) : 0;
        return { side, value, timeMs: fromMs + Math.floor((index * 20_000) / count) + below(3) - lateMs };
      });

    let fuse = 0;
    let run = null;
    const { port } = await startProxy(inject("connection"), async (call) => {
      if (!call.isInsert || --fuse !== 0) return call.forward();
      if (below(2)) await call.forward();
      process.kill(run.pid, "SIGKILL");
    });
    // Nothing expires ahead of the clock, so in the last phases records wait from one run to the next.
    const [pastMs, aheadMs] = [Date.now() - 7_200_000, Date.now() + 1_800_000];
    const phases = [
      [pastMs, 600, 400],
      [pastMs + 20_000, 400, 0],
      [aheadMs, 900, 0],
      [aheadMs + 1000, 0, 500],
      [aheadMs + 15_000, 400, 400],
    ];
    let kills = 0;
    for (const [fromMs, leftCount, rightCount] of phases) {
      const logs = [
        ["right", rightCount],
        ["left", leftCount],
      ].flatMap(([side, count]) => [0, 1].map(() => logOf(side, count, fromMs)));
      for (const [index, log] of logs.entries()) {
        const messages = log.map(({ value, timeMs }) => ({
          key: `${value.n}`,
          value,
          timestamp: `${timeMs}`,
          partition: index % 2,
        }));
        await pipeline[index < 2 ? "right" : "left"].sendMessages(messages);
      }
      model.run(logs, fromMs < aheadMs);
      for (let tries = 0; run?.code !== 0 || tries === 0; tries++) {
        fuse = [1 + below(2), 3 + below(memory_mb === 1 ? 12 : 2), 1 + below(6)][tries] ?? 0;
        run = pipeline.start(["run", pipeline.file({ clickhouse: { port } })]);
        expect([0, null], run.stderr).toContain((await run.exited()).code);
        if (run.code === null) kills++;
      }
      expect((await pipeline.ask("status", "events")).counts).toMatchObject({
        ...model.counts,
        waiting: model.waiting.length,
      });
      expect(await pipeline.rows("toInt32(n), toInt32(other), toInt32(twice)")).toEqual(
        model.rows.toSorted((a, b) => a[0] - b[0]),
      );
    }
    expect(kills).toBeGreaterThanOrEqual(5);
    expect((await pipeline.deadLetters()).length).toBe(model.counts.dead_letters);
  },
);
