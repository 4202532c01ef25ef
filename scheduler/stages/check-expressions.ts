import { z } from "zod";
import { ConfigError } from "../../spec/parse.ts";
import { listedSources, type Pipeline } from "../../spec/pipeline.ts";
import { compileExpression, ExpressionError } from "../expressions/expression.ts";
import { RecordReader } from "../sources/record-reader.ts";

/** Throws for the first mistake in a pipeline's expressions. */
export function checkExpressions(pipeline: Pipeline): void {
  const filters = listedSources(pipeline).map(({ name, filter }) => ({
    place: `the filter of ${name}`,
    text: filter,
    isFilter: true,
  }));
  const values = Object.entries(pipeline.transform?.set ?? {}).map(([name, text]) => ({
    place: z.core.toDotPath(["transform", "set", name]),
    text,
    isFilter: false,
  }));
  for (const { place, text, isFilter } of [...filters, ...values]) {
    try {
      if (text !== undefined) compileExpression(text, new RecordReader(), { isFilter });
    } catch (error) {
      if (!(error instanceof ExpressionError)) throw error;
      throw new ConfigError(`The pipeline is not valid. In ${place}: ${error.message}`);
    }
  }
}
