import { hasKey, WindowIndex } from "../../connector/engine/dedup/window-index.ts";
import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { RowEncoder } from "../../connector/engine/records/row-encoder.ts";
import type { WindowConfig } from "../../spec/pipeline.ts";
import { windowShape } from "../load/window-state.ts";
import type { Chunk } from "../sources/source.ts";
import { FILTERED, StagedReader, type Stages } from "../stages/staged-reader.ts";

/** One record at one stage. It has its JSON text if it has come through, and otherwise why it has not. */
export interface Sighting {
  position: string;
  record?: string;
  dropped?: string;
}

export interface StageView {
  stage: "source" | "filter" | "dedup" | "join" | "transform" | "row";
  source: string;
  records: Sighting[];
}

function jsonOf(reader: StagedReader): string {
  const members = Array.from(
    reader.output.entries(),
    ([name, span]) => `${JSON.stringify(name)}:${reader.input.source(span)}`,
  );
  return `{${members.join()}}`;
}

/** Follows a chunk's first `count` records through their stages. The window knows only them, and one that never `lands` claims no key. */
export function trace(
  chunk: Chunk,
  count: number,
  source: string,
  stages: Stages,
  window: WindowConfig | undefined,
  lands = (_index: number) => true,
) {
  const views: StageView[] = [];
  let passed = Array.from({ length: Math.min(count, chunk.count) }, (_, index) => index);
  function pass(
    stage: StageView["stage"],
    reader: StagedReader,
    judge = (_index: number): string | undefined => undefined,
  ): void {
    const records = passed.map((index): Sighting => {
      const position = chunk.placeOf(index);
      if (chunk.ends[index] < 0)
        return { position, dropped: "a tombstone, which in dedupe mode deletes its key's row" };
      const fault = reader.read(chunk, index);
      const dropped = fault === FILTERED ? "filtered" : fault ? `a dead letter: ${fault}` : judge(index);
      return dropped ? { position, dropped } : { position, record: jsonOf(reader) };
    });
    passed = passed.filter((_, at) => !records[at].dropped);
    views.push({ stage, source, records });
  }

  pass(chunk.isJoined ? "join" : "source", new StagedReader({}));
  if (stages.filter) pass("filter", new StagedReader({ ...stages, transform: undefined }));
  if (window) {
    const reader = new StagedReader({});
    const encoder = new RowEncoder({
      fields: [],
      key: [],
      window: windowShape(window, (field) => reader.source.field(field)),
    });
    const seen = new WindowIndex(window.window);
    seen.reserve(passed.length);
    pass("dedup", reader, (index) => {
      const claim = new ByteWriter();
      encoder.writeClaim(reader.input, claim, chunk.timesMs[index]);
      return lands(index) && hasKey(claim.view, 0) && !seen.claim(claim.view, 0) ? "a duplicate" : undefined;
    });
  }
  if (stages.transform) pass("transform", new StagedReader({ transform: stages.transform }));
  return { views, passed };
}
