import { mapTables } from "../../engine/at-once.ts";
import { ClaimBudget } from "../../engine/dedup/budget.ts";
import { type BatchLimits, load } from "../../engine/load.ts";
import { Checkpoints } from "../checkpoints.ts";
import { UpstreamError } from "../failure.ts";
import { readCatalog, readConfig } from "../files.ts";
import { wholeLines } from "../lines.ts";
import { MessageSource } from "../message-source.ts";
import { info, warn } from "../output.ts";
import { readStdin } from "../stdin.ts";
import { StreamLoader } from "../stream-loader.ts";
import { resolveStreams, type Stream, streamId } from "../streams.ts";
import { encodeAhead } from "../threads/encoders.ts";
import { withServer } from "../with-server.ts";

const BATCH_DELAY_MS_MAX = 2000;
/** Long enough for a server that is restarting, short enough for a wrong port. */
const START_GRACE_MS = 20_000;

/** Airbyte sends COMPLETE only where it sends generation ids. Otherwise the end of the input is all there is. */
function isComplete(stream: Stream, source: MessageSource): boolean {
  const status = source.statuses.get(streamId(stream));
  return status === "COMPLETE" || (status === undefined && typeof stream.catalog.minimum_generation_id !== "number");
}

export async function write(configPath: string, catalogPath: string): Promise<void> {
  const config = await readConfig(configPath, warn);
  const catalog = await readCatalog(catalogPath);
  await withServer(config, { graceMs: START_GRACE_MS, warn }, async (server) => {
    const sync = { server, config, budget: ClaimBudget.ofMegabytes(config.memory_mb) };
    const streams = await resolveStreams(server, config, catalog);
    const loaders = await mapTables(streams, (stream) => StreamLoader.open(sync, stream));

    const limits: BatchLimits = {
      rowsMax: config.record_window_size,
      delayMsMax: BATCH_DELAY_MS_MAX,
      inFlightMax: 2,
    };
    const checkpoints = new Checkpoints(loaders);
    const writers = loaders.map(({ records }) => records);
    const plans = writers.map(({ plan }) => plan);
    const tables = writers.map(({ rows }) => rows);
    const runs = encodeAhead(wholeLines(readStdin()), plans, {
      threadCount: config.threads,
      isServerHere: server.isHere,
    });
    const source = new MessageSource(runs, writers, checkpoints, limits.rowsMax);
    await load(source, tables, checkpoints, limits);
    for (const { stream, records } of loaders) {
      const { encoder, rows: writer } = records;
      if (encoder.keyless > 0)
        warn(`Stream ${stream.label}: ${encoder.keyless} records had no dedup.key, so they were all kept.`);
      info(
        `Stream ${stream.label}: ${writer.written + writer.duplicates} read, ${writer.written} written, ${writer.duplicates} duplicates.`,
      );
    }

    if (source.hasSourceFailed)
      throw new UpstreamError("The source reported a failure. Its rows so far are stored, and no table was replaced.");
    const staged = loaders.filter((loader) => loader.isStaged);
    const unfinished = streams.find((stream) => !isComplete(stream, source));
    if (unfinished && staged.length > 0) {
      const message = `The input ended before stream ${unfinished.label} was complete, so no table was replaced. The old rows stay visible.`;
      // A refresh can be resumed. An overwrite cannot, so its rows are lost to this sync.
      if (staged.some(({ stream }) => stream.mode === "overwrite")) throw new UpstreamError(message);
      warn(message);
      return;
    }
    for (const loader of staged) await loader.swap();
    await checkpoints.releaseAfterSwap();
  });
}
