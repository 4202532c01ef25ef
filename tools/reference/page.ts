import type { z } from "zod";
import { destinationConfigSchema } from "../../spec/destination-config.ts";
import { pipelineSchema } from "../../spec/pipeline.ts";
import { code, defaultOf, descriptionOf, mappingsOf, typeOf } from "./keys.ts";

const INTRODUCTION = `<!-- Made by \`npm run reference\` from the schemas in spec/. Change the descriptions there. -->
# Reference

Every key of [the pipeline file](#the-pipeline-file) and of [the connector's config](#the-connectors-config).
[Pipelines](pipelines.md) and [Connector](connector.md) show them in use. A duration has its unit: \`30s\`, \`1h30m\`, \`7d\`.
Where a section has several tables, the mapping takes the keys of one.`;

const anchorOf = (path: string) => `#${path.replace(/\W/g, "")}`;
const tableRow = (...cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;

/** A mapping that is used in several places gets one section, at the first. `paths` holds those places. */
function sectionsOf(schema: z.core.$ZodType, heading: string, prefix: string, paths: Map<object, string>): string[] {
  const inner = new Map<string, z.core.$ZodType>();
  function rowOf([key, member]: [string, z.core.$ZodType]): string {
    const description = descriptionOf(member);
    if (!description) throw new Error(`${prefix}${key} has no description.`);
    const [held] = mappingsOf(member);
    if (held && !paths.has(held.mapping.shape)) {
      const path = `${prefix}${key}${held.isListed ? "[]" : ""}`;
      paths.set(held.mapping.shape, path);
      inner.set(path, member);
    }
    const link = `[mapping](${anchorOf(paths.get(held?.mapping.shape) ?? "")})`;
    return tableRow(code(key), typeOf(member, link), defaultOf(member), description);
  }
  const tables = mappingsOf(schema).map(({ mapping }) =>
    ["| Key | Type | Default | Meaning |", "|---|---|---|---|", ...Object.entries(mapping.shape).map(rowOf)].join("\n"),
  );
  const sections = [...inner].flatMap(([path, member]) => sectionsOf(member, `### ${code(path)}`, `${path}.`, paths));
  return [heading, ...tables, ...sections];
}

/** Throws if a key has no description. */
export const chapterOf = (title: string, schema: z.core.$ZodType) =>
  sectionsOf(schema, `## ${title}`, "", new Map()).join("\n\n");

export const referencePage = () =>
  `${INTRODUCTION}

${chapterOf("The pipeline file", pipelineSchema)}

${chapterOf("The connector's config", destinationConfigSchema)}
`;
