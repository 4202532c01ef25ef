import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startKafka } from "../../../dist/tools/servers.js";
import { needsKafka } from "../../support/kafka.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";

const BATCHES = [
  ["a1", "a2"],
  ["b1", "b2"],
  ["c1", "c2"],
];
const rowsOf = (...batches) => batches.flat().map((name) => [name]);

test("a batch that is damaged on a broker's disk stops the load, until it is mended or passed", async (context) => {
  needsKafka(context);
  const kafka = await startKafka();
  onTestFinished(() => kafka.stop());
  async function sent() {
    const pipeline = await kafkaPipeline(context, { topic: { broker: kafka.broker } });
    for (const batch of BATCHES) await pipeline.topic.send(batch.map((name) => ({ name })));
    const path = join(kafka.directory, "logs", `${pipeline.topic.name}-0`, `${"0".repeat(20)}.log`);
    const log = readFileSync(path);
    /** Does the same to undo it. */
    function flip(at) {
      log[at] ^= 4;
      writeFileSync(path, log, { flag: "r+" });
    }
    const flipValue = () => flip(log.length / 3 + log.indexOf("a2"));
    return { ...pipeline, flipValue, flipOffset: () => flip(log.length / 3 + 7) };
  }
  const [passed, mended, pending] = await Promise.all([sent(), sent(), sent()]);
  const [first, , last] = BATCHES;

  passed.flipValue();
  expect(await passed.refusal("run", passed.file())).toMatch(/damaged record batch at the offsets 2 to 3.*--to 0=4/);
  await passed.ask("seek", "events", "--to", "0=4");
  await passed.run();
  expect(await passed.rows("name")).toEqual(rowsOf(first, last));

  mended.flipOffset();
  expect(await mended.refusal("run", mended.file())).toMatch(/damaged record batch at the offsets 2 to 3/);
  mended.flipOffset();
  await mended.run();
  expect(await mended.rows("name")).toEqual(rowsOf(...BATCHES));

  await pending.crash(1);
  pending.flipValue();
  expect(await pending.refusal("run", pending.file())).toMatch(/damaged record batch.*--to available/);
  await pending.ask("seek", "events", "--to", "available");
  await pending.run();
  expect(await pending.rows("name")).toEqual(rowsOf(...BATCHES));
}, 300_000);
