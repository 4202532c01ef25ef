import assert from "node:assert";
import { isDeepStrictEqual } from "node:util";
import type { Knex } from "knex";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { identifier, identifiers, label } from "../../connector/engine/clickhouse/sql.ts";
import { asNullable, asRequired } from "../../connector/engine/tables/column-type.ts";
import { isWidening, losesValue } from "../../connector/engine/tables/conversion.ts";
import { findColumn } from "../../connector/engine/tables/definition.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { applyChange, formatStep, SPILL_SETTINGS } from "../../connector/engine/tables/steps.ts";
import { ConfigError } from "../../spec/parse.ts";
import { ApprovalError, StuckBatchError } from "../errors.ts";
import type { Log } from "../log.ts";
import { latestSchemas, type SchemaVersion, saveSchema } from "../store/schemas.ts";
import { type FoundTable, findTable } from "./found-table.ts";
import { type Change, type Column, describeChange, type Mapping } from "./mapping.ts";
import { asMade, mappingOf, otherChanges } from "./mapping-changes.ts";
import { planDdl } from "./plan-ddl.ts";
import { catalogEvidence, proposeForFields } from "./propose.ts";
import type { Sample } from "./sample.ts";
import { isCoarser, type StatedTypes } from "./stated-types.ts";
import type { StreamPlan } from "./stream-plan.ts";

/** A column that cannot hold a value, and the types that could. */
export interface Misfit {
  column: Column;
  wider: string[];
}

export interface SchemaContext {
  server: ClickHouse;
  db: Knex;
  /** Every write to the store goes through it. */
  fenced(write: (transaction: Knex) => Promise<unknown>): Promise<unknown>;
  pipelineId: string;
  log: Log;
  /** Whether the pipeline has read nothing since it was made or reset. */
  isFresh: boolean;
  onSchemaChange(message: string): void;
}

/** A stream's table and the history of its schema. Change it only while no batch is pending. */
export class StreamSchema {
  /** Column and type, for each widening that would lose a stored value. */
  private readonly refused = new Set<string>();
  private hasLooked = false;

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
    const { applied } = await latestSchemas(db, pipelineId, plan.stream.id);
    const known = applied?.mapping?.table === label(plan.live) ? applied.mapping : undefined;
    const schema = new StreamSchema(
      context,
      plan,
      site,
      undefined,
      known ?? { ...mappingOf(plan, undefined, undefined), declared: undefined },
    );
    await schema.look();
    return schema;
  }

  /** As it was when the pending batch was made. One that `isSalvaged` does without the columns that a user has dropped. */
  static async recall(context: SchemaContext, plan: StreamPlan, isSalvaged: boolean): Promise<StreamSchema> {
    const schema = await StreamSchema.read(context, plan);
    const { found, mapping } = schema;
    const lost = mapping.columns.filter(({ name }) => !findColumn(found?.definition, name));
    if (lost.length > 0 && found && !found.isOwn) {
      if (isSalvaged) return schema;
      throw new StuckBatchError(
        `${label(plan.live)} has lost the column ${lost[0].name}, which the batch in flight fills. If it was renamed, give it its name back for one run. To finish the batch without it: scheduler seek NAME --to available`,
      );
    }
    if (lost.length > 0)
      await schema.apply(lost.map(({ name, type }) => ({ kind: "add", field: name, column: name, type })));
    return schema;
  }

  /** In step with the pipeline's file and the source's catalog, with any approved change made. `isHeld` asks for approval first. */
  static async open(context: SchemaContext, plan: StreamPlan, isHeld: boolean): Promise<StreamSchema> {
    const schema = await StreamSchema.read(context, plan);
    const { next } = await latestSchemas(context.db, context.pipelineId, plan.stream.id);
    const isApproved = next && next.status !== "pending" && (schema.found || plan.stream.declared);
    if (isApproved) await schema.apply(next.changes);
    const changes = await schema.catalogChanges();
    const merging = isApproved ? undefined : await schema.keyChange();
    if (merging || (isHeld && !isApproved) || schema.needsApproval(changes))
      await schema.hold([...changes, ...(merging ? [merging] : [])]);
    await schema.apply(changes);
    return schema;
  }

  get columns(): Column[] {
    const names = new Set(this.mapping.columns.map(({ name }) => name));
    return this.plan.columnsOf(this.found, this.mapping).filter(({ name }) => names.has(name));
  }

  isRefused(column: string, type: string): boolean {
    return this.refused.has(`${column} ${type}`);
  }

  /** Makes way for the first record of `sample`, or pauses the pipeline. */
  async evolve(sample: Sample, misfits: readonly Misfit[]): Promise<void> {
    const widenings = (await Promise.all(misfits.map((misfit) => this.widening(misfit)))).flat();
    if (widenings.length < misfits.length) return;
    const changes = misfits.length > 0 ? widenings : proposeForFields(this.plan, this.found, this.mapping, sample);
    if (sample.stated && changes[0]?.kind === "writer")
      changes.push(...(await this.writerWidenings(sample.stated, changes)));
    assert(changes.length > 0, "A record needs a change of schema, but none was found.");
    if (this.needsApproval(changes)) await this.hold(changes);
    await this.apply(changes);
  }

  /** An older schema may come after a newer one, so no column is narrowed for one. */
  private writerWidenings(stated: StatedTypes, changes: Change[]): Promise<Change[]> {
    const { plan, found, mapping } = this;
    return this.retypings(plan.columnsOf(found, mappingOf(plan, found, mapping, changes)), (column) => {
      const type = stated.typeOf(column.field, plan.destination.enable_json);
      return type && !isCoarser(type, column.type) ? type : undefined;
    });
  }

  /** For the columns whose fields the source now gives another type. */
  private async retypings(columns: Column[], newTypeOf: (column: Column) => string | undefined): Promise<Change[]> {
    const { typeChange } = this.plan.policyFor(this.found);
    const changes: Change[] = [];
    for (const column of typeChange === "dead_letter" ? [] : columns) {
      const type = newTypeOf(column);
      if (!type || !column.isDerived || isWidening(type, asRequired(column.type))) continue;
      // With approval, stored values that do not convert are kept in a column of their own.
      changes.push(...(await this.widening({ column, wider: [type] }, typeChange === "pause")));
    }
    return changes;
  }

  /** What the source's catalog calls for. */
  async catalogChanges(): Promise<Change[]> {
    const { plan, found, mapping } = this;
    const { declared = [] } = plan.stream;
    const changes = declared.length > 0 ? proposeForFields(plan, found, mapping, catalogEvidence(declared)) : [];
    const before = new Map(mapping.declared?.fields);
    const retypings = await this.retypings(plan.columnsOf(found), ({ field }) => {
      const type = declared.find(({ name }) => name === field)?.type;
      return type === before.get(field) ? undefined : type;
    });
    return [...changes, ...retypings];
  }

  /** A new key that would merge stored rows needs approval, as does any that the source makes under `pause`. */
  private async keyChange(): Promise<Change | undefined> {
    const { plan, found, mapping } = this;
    const { key } = plan;
    if (!found?.isOwn || isDeepStrictEqual(key, found.definition.layout?.key)) return undefined;
    const text = `make (${key.join(", ")}) the primary key`;
    if (mapping.declared && plan.policyFor(found).typeChange === "pause") return { kind: "note", text };
    if (key.length === 0 || !key.every((name) => findColumn(found.definition, name))) return undefined;
    const live = `${this.site.source(plan.table)}${found.storage.engine.includes("Replacing") ? " FINAL" : ""}`;
    const hasKey = key.map((name) => `isNotNull(${identifier(name)})`).join(" AND ");
    const sql = `SELECT 1 FROM ${live} WHERE ${hasKey} GROUP BY ${identifiers(key)} HAVING count() > 1 LIMIT 1`;
    const { server } = this.context;
    const repeats = await server.retrying(() => server.rows(sql, { settings: SPILL_SETTINGS }));
    return repeats.length > 0
      ? { kind: "note", text: `${text}, and keep only the last of the stored rows that share one` }
      : undefined;
  }

  private needsApproval(proposed: readonly Change[]): boolean {
    // An overwrite that was approved and then failed has to make the change again.
    const isMade = (change: Change) =>
      "type" in change && this.mapping.columns.some(({ name, type }) => name === change.column && type === change.type);
    const changes = proposed.filter((change) => !isMade(change));
    const { newField, typeChange } = this.plan.policyFor(this.found);
    const isUnasked = (change: Change) =>
      change.kind === "add" && !this.plan.named.some(({ name }) => name === change.column);
    return (
      (typeChange === "pause" && changes.some(({ kind }) => kind === "widen")) ||
      (newField === "pause" && changes.some(isUnasked))
    );
  }

  private async hold(changes: Change[]): Promise<never> {
    const { steps } = await planDdl(this.site, this.plan, this.found, changes);
    await this.save({ status: "pending", changes, ddl: steps.map(formatStep), mapping: null });
    throw new ApprovalError([
      `A change to ${label(this.plan.live)} waits for approval: ${changes.map(describeChange).join("; ")}.`,
    ]);
  }

  /** To the first of the wider types that holds every stored value, if one does. */
  private async widening({ column, wider }: Misfit, mayLose = false): Promise<Change[]> {
    const { server } = this.context;
    for (const bare of wider) {
      const type = this.plan.key.includes(column.name) ? bare : asNullable(bare);
      const losing = `SELECT 1 FROM ${this.site.source(this.plan.table)} WHERE ${losesValue(identifier(column.name), column.type, type)} LIMIT 1`;
      if (mayLose || isWidening(column.type, type) || (await server.retrying(() => server.rows(losing))).length === 0)
        return [{ kind: "widen", column: column.name, from: column.type, type }];
      this.refused.add(`${column.name} ${bare}`);
    }
    return [];
  }

  /** Records the DDL before it runs, so that the history has it even if a crash comes between. */
  private async apply(changes: Change[]): Promise<void> {
    const { plan, context } = this;
    const { server, db, pipelineId, log } = context;
    const { next } = await latestSchemas(db, pipelineId, plan.stream.id);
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

  private async look(): Promise<void> {
    const { plan, context, mapping } = this;
    const wasThere = this.found !== undefined || !this.hasLooked;
    this.hasLooked = true;
    this.found = await context.server.retrying(() => findTable(this.site, plan.table));
    if (this.found || mapping.columns.length === 0 || !wasThere || plan.table !== plan.live) return;
    // It may be in the middle of a migration.
    if (!mapping.isOwn && !context.isFresh)
      throw new ConfigError(
        `${label(plan.live)} is gone, and it was not Weir's. Put it back, or have Weir make one and start again: scheduler reset NAME`,
      );
    context.log.warn(
      `${label(plan.live)} is gone, and will be made again without its history. To load that too: scheduler reset NAME`,
    );
  }

  /** Takes the table as it now is, and adds a version to the history if it has changed. */
  async follow(changes: Change[] = [], ddl: string[] = []): Promise<void> {
    const { plan, context } = this;
    const { applied } = await latestSchemas(context.db, context.pipelineId, plan.stream.id);
    await this.look();
    if (this.found && !this.found.isOwn) plan.checkGiven(this.found);
    this.mapping = mappingOf(plan, this.found, this.mapping, changes);
    if (!this.found || (ddl.length === 0 && changes.length === 0 && isDeepStrictEqual(this.mapping, applied?.mapping)))
      return;
    const made = changes.map((change) => asMade(change, this.mapping));
    const all = [...otherChanges(applied?.mapping ?? undefined, this.mapping, changes), ...made];
    if (all.length === 0) all.push({ kind: "note", text: "follow the pipeline's file" });
    await this.save({ status: "applied", changes: all, ddl, mapping: this.mapping });
    const message = `Schema of ${label(plan.live)}: ${all.map(describeChange).join("; ")}`;
    context.log.info(message);
    if (applied || !context.isFresh) context.onSchemaChange(message);
  }

  private async save(version: Pick<SchemaVersion, "status" | "changes" | "ddl" | "mapping">): Promise<void> {
    const { fenced, pipelineId } = this.context;
    const stream = this.plan.stream.id;
    await fenced(async (transaction) => {
      const { applied } = await latestSchemas(transaction, pipelineId, stream);
      await saveSchema(transaction, pipelineId, { stream, version: (applied?.version ?? 0) + 1, ...version });
    });
  }
}
