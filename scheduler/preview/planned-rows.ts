import { text } from "node:stream/consumers";
import { identifier, identifiers, literal } from "../../connector/engine/clickhouse/sql.ts";
import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { asNullable } from "../../connector/engine/tables/column-type.ts";
import { designTable } from "../../connector/engine/tables/design.ts";
import { RowMaker } from "../load/row-maker.ts";
import type { Chunk } from "../sources/source.ts";
import type { FoundTable } from "../tables/found-table.ts";
import type { Change } from "../tables/mapping.ts";
import { mappingOf } from "../tables/mapping-changes.ts";
import { proposeForFields } from "../tables/propose.ts";
import { Sample } from "../tables/sample.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import type { Sighting } from "./trace.ts";

/** The table as `changes` would leave it. */
function tableWith({ plan, found, site }: StreamSchema, changes: readonly Change[]): FoundTable | undefined {
  if (changes.length === 0) return found;
  if (found && !found.isOwn) {
    const added = changes.flatMap((change) =>
      change.kind === "add" ? { ...change, name: change.column, clauses: "" } : [],
    );
    return { ...found, definition: { ...found.definition, columns: [...found.definition.columns, ...added] } };
  }
  const definition = designTable(plan.specOf(found, changes), found?.definition, site, 0);
  const storage = { engine: definition.engine, definition };
  return { ...storage, storage, table: plan.table, statement: "", isOwn: true };
}

/** The row as ClickHouse reads it back. A column that is left to its default is not shown. */
async function showRow({ site: { server } }: StreamSchema, rows: RowMaker, row: Buffer): Promise<string> {
  const { columns, encoder } = rows;
  const format = encoder.marksDefaults ? "RowBinaryWithDefaults" : "RowBinary";
  const structure = columns.map(({ name, type }) => `${identifier(name)} ${type}`).join();
  const shown = columns.filter((_, index) => !encoder.defaulted[index]).map(({ name }) => name);
  const sql = `SELECT ${identifiers(shown)} FROM format(${format}, ${literal(structure)}, unhex('${row.toString("hex")}')) FORMAT JSONEachRow`;
  const settings = {
    output_format_json_quote_64bit_integers: 0,
    output_format_json_escape_forward_slashes: 0,
    allow_suspicious_low_cardinality_types: 1,
  };
  return (await text(await server.read(sql, { settings }))).trim();
}

/** Makes rows for a table that is changed, in thought only, as each record calls for. */
export async function openRowPlanner(schema: StreamSchema) {
  const { plan } = schema;
  const changes = await schema.catalogChanges();
  const makeMaker = () => {
    const found = tableWith(schema, changes);
    const mapping = mappingOf(plan, found, schema.mapping, changes);
    return {
      found,
      mapping,
      rows: new RowMaker({ plan, found, mapping, isRefused: () => false }, plan.columnsOf(found, mapping), true),
    };
  };
  let maker = makeMaker();
  function rowOf(chunk: Chunk, index: number): { rows: RowMaker; row: Buffer } | { dropped: string } {
    for (;;) {
      const { found, mapping, rows } = maker;
      const out = new ByteWriter();
      const outcome = rows.write(chunk, index, out);
      if (outcome === undefined) return { rows, row: out.written() };
      if (typeof outcome !== "object") return { dropped: `a dead letter: ${String(outcome)}` };
      const needed = outcome.misfits.map(
        ({ column, wider: [type] }): Change => ({
          kind: "widen",
          column: column.name,
          from: column.type,
          type: asNullable(type),
        }),
      );
      if (needed.length === 0)
        needed.push(...proposeForFields(plan, found, mapping, new Sample(plan.stages, chunk, index)));
      if (needed.length === 0) return { dropped: "filtered" };
      changes.push(...needed);
      maker = makeMaker();
    }
  }
  function columnsNow() {
    const { found, mapping } = maker;
    const aliases = new Map(mapping.aliases.map(([field, column]) => [column, field]));
    return plan.columnsOf(found).map(({ name, type, field }) => ({ name, type, field: aliases.get(name) ?? field }));
  }
  return { rowOf, columnsNow };
}

/** The rows that some records would give, once the table had been made or changed for them. It only reads. */
export async function plannedRows(schema: StreamSchema, chunk: Chunk | undefined, indexes: readonly number[]) {
  const { rowOf, columnsNow } = await openRowPlanner(schema);
  const records = new Map<number, Sighting>();
  if (!chunk) return { records, columns: columnsNow() };
  // The first pass settles the columns, so that all rows are shown with the same.
  for (const index of indexes) rowOf(chunk, index);
  for (const index of indexes) {
    const made = rowOf(chunk, index);
    const position = chunk.placeOf(index);
    records.set(
      index,
      "dropped" in made ? { position, ...made } : { position, record: await showRow(schema, made.rows, made.row) },
    );
  }
  return { records, columns: columnsNow() };
}
