import { label } from "../../connector/engine/clickhouse/sql.ts";
import { asNullable } from "../../connector/engine/tables/column-type.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { DeclaredField } from "../sources/stream.ts";
import { type FoundTable, openColumns } from "./found-table.ts";
import { type Change, COLUMNS_MAX, type Column, columnNameFor, looseName, type Mapping } from "./mapping.ts";
import type { StatedTypes } from "./stated-types.ts";
import { isWritable, type StreamPlan } from "./stream-plan.ts";

/** What is known of a stream's fields: some of its records, or its source's catalog. */
export interface Evidence {
  /** What the schema of its records says, if they have one. */
  readonly stated?: StatedTypes;
  fields(): string[];
  /** The part that cannot wait. */
  firstAlone(): Evidence;
  /** Nothing for a field that it does not have. */
  typesOf(fields: readonly string[], enableJson: boolean): (string | undefined)[];
  hasBoth(one: string, other: string): boolean;
}

export function catalogEvidence(declared: readonly DeclaredField[]): Evidence {
  const types = new Map(declared.map(({ name, type }) => [name, type]));
  const evidence: Evidence = {
    fields: () => [...types.keys()],
    firstAlone: () => evidence,
    typesOf: (fields) => fields.map((field) => types.get(field)),
    hasBoth: (one, other) => types.has(one) && types.has(other),
  };
  return evidence;
}

/** The fields that need no change of schema, and how many more there is room for. */
export function provisionOf(
  plan: StreamPlan,
  found: FoundTable | undefined,
  mapping: Mapping,
  columns: readonly Column[],
) {
  const placed = [...columns, ...plan.awaitedIn(found)].map(({ field }) => field);
  const ignored = plan.policyFor(found).newField === "ignore" ? mapping.ignored : undefined;
  return {
    provided: new Set([...placed, ...mapping.aliases.map(([field]) => field), ...(ignored ?? [])]),
    room: COLUMNS_MAX - (ignored ?? placed).length,
  };
}

/** What to do about the fields in `evidence` that the table and `mapping` do not provide for. */
export function proposeForFields(
  plan: StreamPlan,
  found: FoundTable | undefined,
  mapping: Mapping,
  evidence: Evidence,
): Change[] {
  const columns = plan.columnsOf(found);
  const awaited = plan.awaitedIn(found);
  const { provided, room } = provisionOf(plan, found, mapping, columns);
  const order = evidence.fields();
  const isNew = (field: string) => !provided.has(field);
  const fields =
    order.filter(isNew).length <= room
      ? order.filter(isNew)
      : evidence.firstAlone().fields().filter(isNew).slice(0, Math.max(0, room));
  const types = evidence
    .typesOf([...fields, ...awaited.map(({ field }) => field)], plan.destination.enable_json)
    .map((type) => type && asNullable(type));
  const taken = new Set([...(found?.definition.columns ?? []), ...awaited].map(({ name }) => name));

  /** The one column that is spelled nearly like the field, if no record has both spellings. */
  function nearColumn(field: string): string | undefined {
    if (found?.isOwn && !plan.stream.isLooselyNamed) return undefined;
    const near = columns.filter(
      (column) =>
        column.field === column.name && looseName(field) !== "" && looseName(column.name) === looseName(field),
    );
    return near.length === 1 && !evidence.hasBoth(field, near[0].name) ? near[0].name : undefined;
  }

  const forFields = fields.map((field, index): Change => {
    const unwritable = openColumns(found).find(({ name, type }) => name === field && !isWritable(type));
    if (unwritable)
      throw new ConfigError(
        `Weir cannot write the type ${unwritable.type}, which the column ${field} of ${label(plan.table)} has.`,
      );
    const near = nearColumn(field);
    if (near) return { kind: "alias", field, column: near };
    if (plan.policyFor(found).newField === "ignore") return { kind: "ignore", field };
    const column = columnNameFor(field, taken);
    taken.add(column);
    return { kind: "add", field, column, type: types[index] ?? "Nullable(String)" };
  });
  const forAwaited = awaited.flatMap(({ name, field, type: chosen }, index): Change[] => {
    const type = chosen ?? types[fields.length + index];
    return type ? [{ kind: "add", field, column: name, type }] : [];
  });
  // Columns stand in the order of the fields.
  const place = (change: Change) =>
    "field" in change && order.includes(change.field) ? order.indexOf(change.field) : order.length;
  return [
    ...writerChanges(plan, mapping, evidence.stated),
    ...[...forFields, ...forAwaited].sort((a, b) => place(a) - place(b)),
  ];
}

function writerChanges({ named }: StreamPlan, mapping: Mapping, stated: StatedTypes | undefined): Change[] {
  if (!stated || mapping.writers?.ids.includes(stated.writer.id)) return [];
  const paths = named.map(({ field }) => field).filter((field) => stated.typeOf(field, false));
  return [{ kind: "writer", id: stated.writer.id, fields: [...new Set([...stated.fields(), ...paths])] }];
}
