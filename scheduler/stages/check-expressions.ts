import { z } from "zod";
import { ConfigError } from "../../spec/parse.ts";
import { listedSources, type Pipeline } from "../../spec/pipeline.ts";
import { compileExpression, ExpressionError } from "../expressions/expression.ts";
import { RecordReader } from "../sources/record-reader.ts";

/** Throws for the first mistake in a pipeline's expressions. */
export function checkExpressions(pipeline: Pipeline): void {
  const filters = listedSources(pipeline).map(({ name, filter, place }) => ({
    field: `sources[${place}].filter`,
    place: `the filter of ${name}`,
    text: filter,
    isFilter: true,
  }));
  const values = Object.entries(pipeline.transform?.set ?? {}).map(([name, text]) => ({
    field: z.core.toDotPath(["transform", "set", name]),
    place: undefined,
    text,
    isFilter: false,
  }));
  for (const { field, place = field, text, isFilter } of [...filters, ...values]) {
    try {
      if (text !== undefined) compileExpression(text, new RecordReader(), { isFilter });
    } catch (error) {
      if (!(error instanceof ExpressionError)) throw error;
      throw new ConfigError(`The pipeline is not valid. In ${place}: ${error.message}`, undefined, [
        { field, message: error.message },
      ]);
    }
  }
}
