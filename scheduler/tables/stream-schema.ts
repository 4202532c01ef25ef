import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import type { Knex } from "knex";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { identifier, label, qualified } from "../../connector/engine/clickhouse/sql.ts";
import { asNullable, parseColumnType } from "../../connector/engine/tables/column-type.ts";
import { isWidening, losesValue } from "../../connector/engine/tables/conversion.ts";
import { planCurrentView } from "../../connector/engine/tables/current-view.ts";
import { findColumn } from "../../connector/engine/tables/definition.ts";
import { planTable } from "../../connector/engine/tables/evolve.ts";
import { Site, type Step } from "../../connector/engine/tables/site.ts";
import { applyChange, formatStep } from "../../connector/engine/tables/steps.ts";
import { ConfigError } from "../../spec/parse.ts";
import { PauseError } from "../errors.ts";
import type { Log } from "../log.ts";
import { latestSchemas, type SchemaVersion, saveSchema } from "../store/schemas.ts";
import { type FoundTable, findTable } from "./found-table.ts";
import { type Change, type Column, describeChange, type Mapping } from "./mapping.ts";
import { proposeForFields } from "./propose.ts";
import type { Sample } from "./sample.ts";
import type { StreamPlan } from "./stream-plan.ts";

/** A column that cannot hold a value, and the types that could. */
export interface Misfit {
  column: Column;
  wider: string[];
}

export interface SchemaContext {
  server: ClickHouse;
  db: Knex;
  pipelineId: string;
  log: Log;
}

/** The statements that give a stream the table that its plan and `changes` call for. It only reads. */
export async function planDdl(
  site: Site,
  plan: StreamPlan,
  found: FoundTable | undefined,
  changes: readonly Change[],
): Promise<{ steps: Step[]; warnings: string[] }> {
  const { table } = plan;
  if (found && !found.isOwn) {
    plan.checkGiven(found);
    const added = changes
      .filter((change) => change.kind === "add")
      .filter(({ column }) => !findColumn(found.definition, column));
    if (added.length > 0 && found.engine === "Distributed")
      throw new ConfigError(
        `Weir does not add columns to the Distributed table ${label(table)}. Add ${added.map(({ column }) => column).join(", ")} to it and to its shards.`,
      );
    const additions = added.map(({ column, type }) => `ADD COLUMN IF NOT EXISTS ${identifier(column)} ${type}`);
    return {
      steps: additions.length > 0 ? [`ALTER TABLE ${qualified(table)}${site.onCluster} ${additions.join(", ")}`] : [],
      warnings: [],
    };
  }
  if (!found && changes.length === 0) return { steps: [], warnings: [] };
  const { steps, definition, warnings } = await planTable(
    site,
    plan.specOf(found, changes),
    await site.describe(table),
  );
  return { steps: [...steps, ...(await planCurrentView(site, table, definition))], warnings };
}

export function mappingOf(
  plan: StreamPlan,
  found: FoundTable | undefined,
  before: Mapping | undefined,
  changes: readonly Change[] = [],
): Mapping {
  const columns = plan.columnsOf(found);
  const table = label(plan.table);
  const kept = before?.table === table ? before : undefined;
  const isFree = (field: string) => !columns.some((column) => column.field === field);
  const ignored = [
    ...(kept?.ignored ?? []),
    ...changes.flatMap((change) => (change.kind === "ignore" ? [change.field] : [])),
  ];
  const aliases = [
    ...(kept?.aliases ?? []),
    ...changes.flatMap((change): Mapping["aliases"] =>
      change.kind === "alias" ? [[change.field, change.column]] : [],
    ),
  ];
  return {
    table,
    columns: columns.map(({ name, type }) => ({ name, type })),
    ignored: [...new Set(ignored)].filter(isFree),
    aliases: aliases.filter(
      ([field, name]) => isFree(field) && columns.some((column) => column.name === name && column.field === name),
    ),
  };
}

/** What has changed besides `changes`: by the pipeline's file, or by hand. */
function otherChanges(before: Mapping | undefined, after: Mapping, changes: readonly Change[]): Change[] {
  const isExplained = (name: string) => changes.some((change) => "column" in change && change.column === name);
  if (before?.table !== after.table) return [{ kind: "note", text: `load ${after.table}` }];
  const typesOf = ({ columns }: Mapping) => new Map(columns.map(({ name, type }) => [name, type]));
  const [was, is] = [typesOf(before), typesOf(after)];
  return [...new Set([...was.keys(), ...is.keys()])]
    .filter((name) => was.get(name) !== is.get(name) && !isExplained(name))
    .map((name) => ({ kind: "note", text: is.has(name) ? `${name} is now ${is.get(name)}` : `${name} is gone` }));
}

/** A stream's table and the history of its schema. Change it only while no batch is pending. */
export class StreamSchema {
  /** Column and type, for each widening that would lose a stored value. */
  private readonly refused = new Set<string>();

  private constructor(
    private readonly context: SchemaContext,
    readonly plan: StreamPlan,
    public site: Site,
    public found: FoundTable | undefined,
    public mapping: Mapping,
  ) {}

  /** The table as it is, with the mapping that was last applied. It changes nothing. */
  static async read(context: SchemaContext, plan: StreamPlan): Promise<StreamSchema> {
    const { server, db, pipelineId } = context;
    const site = await server.retrying(() => Site.open(server, plan.table.database));
    const found = await server.retrying(() => findTable(site, plan.table));
    const { applied } = await latestSchemas(db, pipelineId, plan.stream);
    const mapping = applied?.mapping?.table === label(plan.table) ? applied.mapping : mappingOf(plan, found, undefined);
    if (!found && mapping.columns.length > 0)
      context.log.warn(
        `${label(plan.table)} is gone, and will be made again without its history. To load that too: scheduler reset NAME`,
      );
    return new StreamSchema(context, plan, site, found, mapping);
  }

  /** As it was when the pending batch was made, as far as the table still allows. */
  static async recall(context: SchemaContext, plan: StreamPlan): Promise<StreamSchema> {
    const schema = await StreamSchema.read(context, plan);
    if (!schema.found)
      await schema.apply(
        schema.mapping.columns.map(({ name, type }) => ({ kind: "add", field: name, column: name, type })),
      );
    return schema;
  }

  /** In step with the pipeline's file, with any approved change made. */
  static async open(context: SchemaContext, plan: StreamPlan): Promise<StreamSchema> {
    const schema = await StreamSchema.read(context, plan);
    const { next } = await latestSchemas(context.db, context.pipelineId, plan.stream);
    await schema.apply(next && next.status !== "pending" && schema.found ? next.changes : []);
    return schema;
  }

  get columns(): Column[] {
    const names = new Set(this.mapping.columns.map(({ name }) => name));
    return this.plan.columnsOf(this.found).filter(({ name }) => names.has(name));
  }

  isRefused(column: string, type: string): boolean {
    return this.refused.has(`${column} ${type}`);
  }

  async hasDrifted(): Promise<boolean> {
    const now = await this.context.server.retrying(() => this.site.find(this.plan.table));
    return now?.statement !== this.found?.statement;
  }

  /** Makes way for the first record of `sample`, or pauses the pipeline. */
  async evolve(sample: Sample, misfits: readonly Misfit[]): Promise<void> {
    const { plan, found } = this;
    const { newField, typeChange } = plan.policyFor(found);
    const changes =
      misfits.length > 0 ? await this.widenings(misfits) : proposeForFields(plan, found, this.mapping, sample);
    const isUnasked = (change: Change) =>
      change.kind === "add" && !plan.named.some(({ name }) => name === change.column);
    const needsApproval =
      misfits.length > 0
        ? typeChange === "pause" && changes.length > 0
        : newField === "pause" && changes.some(isUnasked);
    if (needsApproval) {
      await this.save({
        status: "pending",
        changes,
        ddl: (await planDdl(this.site, plan, found, changes)).steps.map(formatStep),
        mapping: null,
      });
      throw new PauseError(
        "schema",
        `A change to ${label(plan.table)} waits for approval: ${changes.map(describeChange).join("; ")}. See: scheduler schema NAME`,
      );
    }
    assert(changes.length > 0 || misfits.length > 0, "A record needs a change of schema, but none was found.");
    await this.apply(changes);
  }

  private async widenings(misfits: readonly Misfit[]): Promise<Change[]> {
    const { server } = this.context;
    const changes: Change[] = [];
    for (const { column, wider } of misfits) {
      for (const bare of wider) {
        const type = parseColumnType(column.type).nullable ? asNullable(bare) : bare;
        const losing = `SELECT 1 FROM ${this.site.source(this.plan.table)} WHERE ${losesValue(identifier(column.name), column.type, type)} LIMIT 1`;
        if (isWidening(column.type, type) || (await server.retrying(() => server.rows(losing))).length === 0) {
          changes.push({ kind: "widen", column: column.name, from: column.type, type });
          break;
        }
        this.refused.add(`${column.name} ${bare}`);
      }
    }
    return changes.length === misfits.length ? changes : [];
  }

  /** Records the DDL before it runs, so that the history has it even if a crash comes between. */
  async apply(changes: Change[]): Promise<void> {
    const { plan, context } = this;
    const { server, db, pipelineId, log } = context;
    const { next } = await latestSchemas(db, pipelineId, plan.stream);
    const ddl = new Set(next?.status === "applying" ? next.ddl : []);
    await applyChange(server, plan.table, async () => {
      this.site = await Site.open(server, plan.table.database);
      const planned = await planDdl(this.site, plan, await findTable(this.site, plan.table), changes);
      for (const warning of planned.warnings) log.warn(warning);
      for (const step of planned.steps) ddl.add(formatStep(step));
      if (planned.steps.length > 0) await this.save({ status: "applying", changes, ddl: [...ddl], mapping: null });
      return planned;
    });
    await this.follow(changes, [...ddl]);
  }

  /** Takes the table as it now is, and adds a version to the history if it has changed. */
  async follow(changes: Change[] = [], ddl: string[] = []): Promise<void> {
    const { plan } = this;
    const { server, db, pipelineId, log } = this.context;
    const { applied } = await latestSchemas(db, pipelineId, plan.stream);
    this.found = await server.retrying(() => findTable(this.site, plan.table));
    if (this.found && !this.found.isOwn) plan.checkGiven(this.found);
    this.mapping = mappingOf(plan, this.found, this.mapping, changes);
    if (!this.found || (ddl.length === 0 && changes.length === 0 && isDeepStrictEqual(this.mapping, applied?.mapping)))
      return;
    const all = [
      ...otherChanges(applied?.mapping ?? undefined, this.mapping, changes),
      ...changes.filter(({ kind }) => kind !== "note"),
    ];
    if (all.length === 0) all.push({ kind: "note", text: "follow the pipeline's file" });
    await this.save({ status: "applied", changes: all, ddl, mapping: this.mapping });
    log.info(`Schema of ${label(plan.table)}: ${all.map(describeChange).join("; ")}`);
  }

  private async save(version: Pick<SchemaVersion, "status" | "changes" | "ddl" | "mapping">): Promise<void> {
    const { db, pipelineId } = this.context;
    const { stream } = this.plan;
    const { applied } = await latestSchemas(db, pipelineId, stream);
    await saveSchema(db, pipelineId, { stream, version: (applied?.version ?? 0) + 1, ...version });
  }
}
