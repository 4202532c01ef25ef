// `npm start`: loads generated events through the scheduler, on its embedded store and ClickHouse, and reads them back.
import { execFileSync } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const EVENTS = 250_000;
const pathTo = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const format = (count: number) => Math.round(count).toLocaleString("en-US");

/** Every sixth event repeats the one before it. */
function generate(): { lines: string; repeats: number } {
  const lines: string[] = [];
  const nowMs = Date.now();
  let repeats = 0;
  for (let index = 0; index < EVENTS; index++) {
    if (index % 6 === 1) repeats++;
    const id = index - repeats;
    lines.push(
      JSON.stringify({
        id,
        user: `user-${id % 997}`,
        amount: (id % 10_000) / 100,
        created_at: new Date(nowMs - id).toISOString(),
      }),
    );
  }
  return { lines: lines.join("\n"), repeats };
}

const directory = await mkdtemp(join(tmpdir(), "weir-demo-"));
const env = {
  ...process.env,
  DATABASE_URL: "",
  WEIR_DATA_DIR: directory,
  EVENTS_FILE: join(directory, "events.jsonl"),
};
const scheduler = (...args: string[]) =>
  JSON.parse(
    execFileSync(process.execPath, [pathTo("../bin/scheduler.js"), ...args, "--json"], {
      env,
      encoding: "utf8",
      stdio: "pipe",
    }),
  );
try {
  const { lines, repeats } = generate();
  await writeFile(env.EVENTS_FILE, lines);
  console.log(`Generated ${format(EVENTS)} events, ${format(repeats)} of them repeats.`);

  const { read, written, duplicates } = scheduler("run", pathTo("../../examples/events.yaml"));
  const seconds = scheduler("runs", "events")[0].duration_ms / 1000;
  console.log(
    `Ran examples/events.yaml: ${format(read)} read, ${format(written)} written, ${format(duplicates)} duplicates.`,
  );
  console.log(
    `That took ${seconds.toFixed(2)} s, ClickHouse's start included: ${format(read / seconds)} events a second.`,
  );

  const counts = scheduler("sql", "SELECT count() AS rows, uniqExact(id) AS ids FROM events");
  const [rows, ids] = [Number(counts.rows), Number(counts.ids)];
  console.log(`Read back ${format(rows)} rows with ${format(ids)} distinct ids.`);
  if (rows !== EVENTS - repeats || ids !== rows) throw new Error("The table does not hold each event once.");
} finally {
  await rm(directory, { recursive: true });
}
