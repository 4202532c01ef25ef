import { z } from "zod";
import { failure } from "../../spec/api/answers.ts";
import { pipelineBody, ROUTES, type Route } from "../../spec/api/routes.ts";
import { pipelineSchema } from "../../spec/pipeline.ts";

const PIPELINE = { $ref: "#/components/schemas/Pipeline" };

/** A file may have one item for a list, a name for an item, a number for text, and a reference for any value. */
function addShortForms({ _zod: { def } }: z.core.$ZodTypes, schema: z.core.JSONSchema.BaseSchema): void {
  delete schema.pattern;
  delete schema.format;
  if (def.type !== "pipe" || def.in._zod.def.type !== "transform") return;
  if (schema.type === "array")
    schema.items = { anyOf: [schema.items as z.core.JSONSchema.BaseSchema, { type: "string" }] };
  const others = { array: ["string"], string: ["number", "boolean"], integer: ["string"] }[String(schema.type)];
  if (others && !schema.enum) Object.assign(schema, { type: [schema.type, ...others] });
}

function jsonSchemaOf(schema: z.ZodType, io: "input" | "output") {
  const { $schema, ...rest } = z.toJSONSchema(schema, {
    io,
    override({ zodSchema, jsonSchema }) {
      if (io === "input") addShortForms(zodSchema, jsonSchema);
      if (zodSchema === pipelineBody)
        jsonSchema.anyOf = [PIPELINE, { type: "string", description: "Its file's text." }];
    },
  });
  return rest;
}

const asJson = (schema: object) => ({ "application/json": { schema } });

function describe(operationId: string, { path, summary, query, body, answer, status = 200 }: Route) {
  const inPath = path.includes("{name}")
    ? [{ name: "name", in: "path", required: true, schema: { type: "string" } }]
    : [];
  const inQuery = Object.entries(query?.shape ?? {}).map(([name, schema]) => ({
    name,
    in: "query",
    schema: jsonSchemaOf(schema, "output"),
  }));
  const content =
    body === pipelineBody
      ? { ...asJson(PIPELINE), "application/yaml": { schema: PIPELINE } }
      : body && asJson(jsonSchemaOf(body, "input"));
  return {
    operationId,
    summary,
    parameters: [...inPath, ...inQuery],
    requestBody: body && { content, required: body === pipelineBody || !body.safeParse({}).success },
    responses: {
      [status]: { description: "Done", content: asJson(jsonSchemaOf(answer, "output")) },
      default: { description: "Why not", content: asJson({ $ref: "#/components/schemas/Failure" }) },
    },
  };
}

export function openApi(version: string) {
  const paths: Record<string, object> = {};
  for (const [name, route] of Object.entries<Route>(ROUTES))
    paths[route.path] = { ...paths[route.path], [route.method]: describe(name, route) };
  return {
    openapi: "3.1.0",
    info: { title: "Weir", version },
    servers: [{ url: "/api/v1" }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer", description: "Needed if WEIR_API_TOKEN is set." } },
      schemas: { Pipeline: jsonSchemaOf(pipelineSchema, "input"), Failure: jsonSchemaOf(failure, "output") },
    },
  };
}
