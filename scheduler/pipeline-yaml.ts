import { Document, isScalar, visit } from "yaml";

/** Laid out as a person would: a list of names, and each column, on one line. */
export function asYaml(pipeline: object, comment?: string): string {
  const document = new Document(pipeline, { aliasDuplicateObjects: false });
  document.commentBefore = comment?.replace(/^/gm, " ") ?? null;
  visit(document, {
    Seq(_, list) {
      list.flow = list.items.every(isScalar);
    },
    Map(place, map) {
      map.flow = typeof place === "number" && map.items.every(({ value }) => isScalar(value));
    },
  });
  return document.toString({ lineWidth: 0 });
}
