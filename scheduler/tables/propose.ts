import { label } from "../../connector/engine/clickhouse/sql.ts";
import { asNullable } from "../../connector/engine/tables/column-type.ts";
import { ConfigError } from "../../spec/parse.ts";
import { type FoundTable, openColumns } from "./found-table.ts";
import { inferType } from "./inference.ts";
import { type Change, COLUMNS_MAX, columnNameFor, type Mapping } from "./mapping.ts";
import type { Sample } from "./sample.ts";
import { isWritable, type StreamPlan } from "./stream-plan.ts";

const looseName = (name: string) => name.toLowerCase().replace(/[\s_-]/g, "");

/** What to do about the fields of `sample` that the table and `mapping` do not provide for. */
export function proposeForFields(
  plan: StreamPlan,
  found: FoundTable | undefined,
  mapping: Mapping,
  sample: Sample,
): Change[] {
  const columns = plan.columnsOf(found);
  const awaited = plan.awaitedIn(found);
  const { newField } = plan.policyFor(found);
  const provided = new Set(
    [...columns, ...awaited]
      .map(({ field }) => field)
      .concat(
        mapping.aliases.map(([field]) => field),
        newField === "ignore" ? mapping.ignored : [],
      ),
  );
  const newIn = (records: Sample) => records.fields().filter((field) => !provided.has(field));
  const room = COLUMNS_MAX - (newField === "ignore" ? mapping.ignored.length : columns.length + awaited.length);
  const inSample = newIn(sample);
  const fields = inSample.length <= room ? inSample : newIn(sample.firstAlone()).slice(0, Math.max(0, room));

  const values = sample.values([...fields, ...awaited.map(({ field }) => field)]);
  const typeOf = (index: number) => asNullable(inferType([...values[index].values()], plan.destination.enable_json));
  const taken = new Set([...(found?.definition.columns ?? []), ...awaited].map(({ name }) => name));

  /** In a given table, the one column that is spelled nearly like the field, if no record has both spellings. */
  function nearColumn(field: string, index: number): string | undefined {
    const near = found?.isOwn
      ? []
      : columns.filter((column) => column.field === column.name && looseName(column.name) === looseName(field));
    const hasBoth =
      near.length === 1 && [...sample.values([near[0].name])[0].keys()].some((record) => values[index].has(record));
    return near.length === 1 && !hasBoth ? near[0].name : undefined;
  }

  const forFields = fields.map((field, index): Change => {
    const unwritable = openColumns(found).find(({ name, type }) => name === field && !isWritable(type));
    if (unwritable)
      throw new ConfigError(
        `Weir cannot write the type ${unwritable.type}, which the column ${field} of ${label(plan.table)} has.`,
      );
    const near = nearColumn(field, index);
    if (near) return { kind: "alias", field, column: near };
    if (newField === "ignore") return { kind: "ignore", field };
    const column = columnNameFor(field, taken);
    taken.add(column);
    return { kind: "add", field, column, type: typeOf(index) };
  });
  const forAwaited = awaited.flatMap(({ name, field, type }, at): Change[] =>
    type || values[fields.length + at].size > 0
      ? [{ kind: "add", field, column: name, type: type ?? typeOf(fields.length + at) }]
      : [],
  );
  // Columns stand in the order of the records' fields.
  const order = sample.fields();
  const place = (change: Change) =>
    "field" in change && order.includes(change.field) ? order.indexOf(change.field) : order.length;
  return [...forFields, ...forAwaited].sort((a, b) => place(a) - place(b));
}
