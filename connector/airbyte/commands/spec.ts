import { z } from "zod";
import { destinationConfigSchema } from "../../../spec/destination-config.ts";
import { emit } from "../output.ts";

export function spec(): void {
  const schema = z.toJSONSchema(destinationConfigSchema, {
    target: "draft-7",
    io: "input",
    override: ({ jsonSchema }) => {
      // Airbyte's platform adds keys of its own, and its validator reads patterns in Java's dialect.
      if (jsonSchema.type === "object" && !jsonSchema.oneOf) jsonSchema.additionalProperties = true;
      delete jsonSchema.pattern;
      delete jsonSchema.format;
      // Its form always builds a nested object, so a stream could not be saved without a window.
      if (jsonSchema.properties?.window) delete jsonSchema.required;
      delete jsonSchema.minItems;
    },
  });
  const groups = [
    { id: "connection", title: "Connection" },
    { id: "advanced", title: "Advanced" },
  ];
  emit({
    type: "SPEC",
    spec: {
      connectionSpecification: { ...schema, title: "Weir for ClickHouse", groups },
      supportsIncremental: true,
      supportsNormalization: false,
      supportsDBT: false,
      supported_destination_sync_modes: ["overwrite", "append", "append_dedup"],
    },
  });
}
