import { isDeepStrictEqual } from "node:util";
import { formatShape } from "../../spec/formats.ts";
import { ConfigError } from "../../spec/parse.ts";
import { kindOf, type SavedDocument } from "../store/document.ts";
import { type PipelineRow, positionIn } from "../store/pipelines.ts";

/** A join's state is filed under its sources and keys. */
function checkJoin({ progress, name }: PipelineRow, before: SavedDocument, after: SavedDocument): void {
  const shapeOf = ({ join, sources }: SavedDocument) =>
    join &&
    [join.left, join.right].map(({ source, key }) => [
      source,
      sources.find(({ name }) => name === source)?.kafka?.topic,
      [key].flat(),
    ]);
  if (Object.keys(progress.positions).length > 0 && !isDeepStrictEqual(shapeOf(before), shapeOf(after)))
    throw new ConfigError(
      `A join cannot be added or removed, nor its topics or keys changed, once the pipeline has run. Give the pipeline another name, or first: scheduler reset ${name}`,
    );
}

/** Positions belong to a source's name and kind, and for OTLP its signal. */
function checkSources({ progress, name }: PipelineRow, before: SavedDocument, after: SavedDocument): void {
  const isIn = ({ sources }: SavedDocument, wanted: string) => sources.find((source) => source.name === wanted);
  for (const old of before.sources.filter((source) => positionIn(progress, source.name) !== undefined)) {
    const kept = isIn(after, old.name);
    if (kept && (kindOf(kept) !== kindOf(old) || kept.otlp?.signal !== old.otlp?.signal))
      throw new ConfigError(
        `The source ${old.name} has positions as a ${old.otlp?.signal ?? kindOf(old)} source. Give the new one another name, or first: scheduler reset ${name}`,
      );
    const twin =
      !kept &&
      after.sources.find(
        (source) =>
          !isIn(before, source.name) &&
          kindOf(source) === kindOf(old) &&
          source.kafka?.topic === old.kafka?.topic &&
          source.otlp?.signal === old.otlp?.signal &&
          isDeepStrictEqual(source.file?.path, old.file?.path),
      );
    if (twin)
      throw new ConfigError(
        `Renaming the source ${old.name} to ${twin.name} would ${old.http || old.otlp ? "lose its window" : "load all of it again"}. Keep its name, or if that is what you want, first: scheduler reset ${name}`,
      );
  }
}

/** Replicas that are at different offsets would disagree on whose a message is, and all might pass it over. */
function checkFormats({ progress: { share }, name }: PipelineRow, before: SavedDocument, after: SavedDocument): void {
  // A registry may move, or change its password.
  const formatOf = (kafka: Record<string, unknown>) =>
    Object.keys(formatShape).map((key) => (key === "registry" ? Boolean(kafka[key]) : kafka[key]));
  for (const [source, { by, split }] of Object.entries(share?.deals ?? {})) {
    const [old, now] = [before, after].map(({ sources }) => sources.find((one) => one.name === source)?.kafka);
    if (
      (by !== "partition" || split) &&
      old &&
      now &&
      old.topic === now.topic &&
      !isDeepStrictEqual(formatOf(old), formatOf(now))
    )
      throw new ConfigError(
        `The format of ${source} cannot change while replicas share its window or all read it. First apply the file as it was, with \`replicas: 1\`, and wait until it has one. If failures pause it before: scheduler resume ${name} --force`,
      );
  }
}

/** Refuses a new version that does not go with what the pipeline has loaded so far. */
export function checkChange(row: PipelineRow, before: SavedDocument, after: SavedDocument): void {
  for (const check of [checkJoin, checkSources, checkFormats]) check(row, before, after);
}
