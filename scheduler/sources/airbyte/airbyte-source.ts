import { streamId } from "../../../connector/airbyte/streams.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { Destination, SourceConfig } from "../../../spec/pipeline.ts";
import type { AirbyteConfig } from "../../../spec/sources.ts";
import { SourceGapError } from "../../errors.ts";
import type { Inbox, ParcelKey } from "../../store/inbox.ts";
import { within } from "../../waiting.ts";
import { positionChunk } from "../block-chunk.ts";
import type { Chunk, Reading, Remark, SeekTarget, Source, SourceOptions } from "../source.ts";
import type { Stream } from "../stream.ts";
import { Conversation, type Heard } from "./conversation.ts";
import { Holding } from "./holding.ts";
import { LiveConfig } from "./live-config.ts";
import { MessageSorter, type Note } from "./message-sorter.ts";
import { ParcelStore } from "./parcel-store.ts";
import { ParcelWriter, parcelChunk } from "./parcels.ts";
import { Program } from "./program.ts";
import { type AirbytePosition, formatStates, NO_STATES, positionWith } from "./states.ts";
import { findStreamJobs, type StreamJob } from "./stream-jobs.ts";

/** States come as often as every record, so they are made durable together. */
const DELIVERY_MS = 500;
const SAMPLE_BYTES = 2 ** 14;

const goneError = () =>
  new SourceGapError(
    "The records of the batch in flight are gone from the store. To give it up: scheduler seek NAME --to available",
  );

/**
 * Runs an Airbyte source. It sends again all that follows its last state, so records wait in the inbox until a state
 * covers them, and are loaded from there. Only an overwrite, which starts anew each time, goes straight to its table.
 */
export class AirbyteSource implements Source {
  private readonly program: Program;
  private config: LiveConfig | undefined;
  private jobs: StreamJob[] = [];
  private position = positionWith(NO_STATES);

  constructor(
    private readonly source: SourceConfig,
    private readonly settings: AirbyteConfig,
    private readonly destination: Destination,
    private readonly options: SourceOptions,
  ) {
    this.program = new Program(settings);
  }

  private get inbox(): Inbox {
    return this.options.inbox as Inbox;
  }

  private async converse(command: string): Promise<Conversation> {
    this.config ??= await LiveConfig.load(this.settings.config, this.options.vault);
    return new Conversation(this.source.name, command, this.config, this.options.log);
  }

  private async ask<Type extends Heard["type"]>(command: string, type: Type): Promise<Extract<Heard, { type: Type }>> {
    const conversation = await this.converse(command);
    let answer: Heard | undefined;
    for await (const heard of conversation.hear(this.program))
      answer = heard.findLast((message) => message.type === type) ?? answer;
    if (!answer) throw conversation.failure(`gave no ${type}`);
    this.options.onAlive?.();
    return answer as Extract<Heard, { type: Type }>;
  }

  async discover(): Promise<Stream[]> {
    const { status, message } = (await this.ask("check", "CONNECTION_STATUS")).connectionStatus;
    if (status !== "SUCCEEDED")
      throw new ConfigError(
        `The source ${this.source.name} failed its check: ${this.config?.redact(message ?? "no reason given")}`,
      );
    this.jobs = findStreamJobs(
      this.source,
      this.settings,
      this.destination,
      (await this.ask("discover", "CATALOG")).catalog.streams,
    );
    return this.jobs.map(({ stream }) => stream);
  }

  async *read(from: unknown, { streams }: Reading): AsyncGenerator<Chunk> {
    if (!this.options.inbox) return yield* this.sample(streams);
    this.position = (from as AirbytePosition | undefined) ?? this.position;
    await this.inbox.dropUndelivered();
    const store = new ParcelStore(this.inbox);
    const hadEnded = yield* this.drain(store, streams);
    // If the last run had read everything, its full refreshes are now appended, and once is enough.
    const jobs = this.jobs.filter(
      ({ stream, isIncremental }) =>
        streams.has(stream.id) && !(hadEnded && !isIncremental && stream.mode === "append"),
    );
    if (jobs.length > 0) yield* this.sync(jobs, store, streams);
  }

  /** The first records of one stream, from its start. */
  private async *sample(streams: ReadonlySet<string>): AsyncGenerator<Chunk> {
    const { name, sampled, stream } = this.jobs.find(({ stream }) => streams.has(stream.id)) as StreamJob;
    const writer = new ParcelWriter();
    const catalog = JSON.stringify({ streams: [sampled] });
    for await (const heard of (await this.converse("read")).hear(this.program, { catalog })) {
      for (const message of heard) if (message.type === "RECORD" && message.stream === name) writer.add(message);
      if (writer.size >= SAMPLE_BYTES) break;
    }
    yield parcelChunk(stream.id, writer.take(), { source: this.source.name, positionAt: () => undefined });
  }

  /** Gives what the inbox has. Returns whether that was the end of a read. */
  private async *drain(store: ParcelStore, streams: ReadonlySet<string>): AsyncGenerator<Chunk, boolean> {
    const { name: source } = this.source;
    let isEnd = false;
    for (const key of await this.inbox.list(this.position.next)) {
      const parcel = await store.take(key);
      if (!parcel) throw goneError();
      const { stream, bytes } = parcel;
      const { states, index: first } = this.position;
      const note: Note | undefined = stream === null ? JSON.parse(bytes.toString()) : undefined;
      const after: AirbytePosition = { states: note?.states ?? states, next: [key[0], key[1] + 1], index: 0 };
      this.position = after;
      isEnd = note?.isEnd ?? false;
      if (stream === null || !streams.has(stream)) yield positionChunk(source, () => after);
      else {
        const positionAt = (index: number): AirbytePosition => ({ states, next: key, index: first + index });
        yield parcelChunk(
          stream,
          bytes,
          { source, positionAt, rangeOf: (from, to) => [key, first + from, first + to] },
          first,
        );
      }
    }
    return isEnd;
  }

  private async *sync(jobs: StreamJob[], store: ParcelStore, streams: ReadonlySet<string>): AsyncGenerator<Chunk> {
    const sorter = new MessageSorter(jobs, this.position.states, new Holding(store));
    const state = formatStates(sorter.states, (id) =>
      jobs.some(
        ({ name, descriptorId, isIncremental }) => isIncremental && (id === descriptorId || id === streamId({ name })),
      ),
    );
    const catalog = JSON.stringify({ streams: jobs.map(({ configured }) => configured) });
    const reads = (await this.converse("read")).hear(this.program, {
      catalog,
      ...(state && jobs.some(({ isIncremental }) => isIncremental) && { state }),
    });
    const deliver = async (isEnd: boolean) => {
      await sorter.deliver(isEnd);
      return this.drain(store, streams);
    };
    let failure: { error: unknown } | undefined;
    for (let reading = reads.next(); ; ) {
      reading.catch(() => {});
      const waitMs = sorter.coveredAtMs === undefined ? undefined : sorter.coveredAtMs + DELIVERY_MS - Date.now();
      let next: IteratorResult<Heard[]> | undefined;
      try {
        if (waitMs === undefined) next = await reading;
        else if (waitMs > 0) next = await within(waitMs, reading);
        if (next && !next.done) sorter.take(next.value);
        await store.makeRoom();
      } catch (error) {
        failure = { error };
      }
      if (failure || next?.done) break;
      if (!next) yield* await deliver(false);
      else {
        if (next.value.length > 0) this.options.onAlive?.();
        reading = reads.next();
        yield* this.overwrites(sorter, false);
      }
    }
    // Its last checkpoint stands, whatever came after.
    if (!failure || sorter.coveredAtMs !== undefined) yield* await deliver(!failure);
    if (failure) throw failure.error;
    yield* this.overwrites(sorter, true);
  }

  private *overwrites(sorter: MessageSorter, isEnd: boolean): Iterable<Chunk> {
    const { position } = this;
    for (const [stream, writer] of sorter.overwrites) {
      if (writer.isFull || (isEnd && writer.size > 0))
        yield parcelChunk(stream, writer.take(), {
          source: this.source.name,
          isVolatile: true,
          positionAt: () => position,
        });
    }
  }

  async *replay(ranges: unknown[]): AsyncGenerator<Chunk> {
    const store = new ParcelStore(this.inbox);
    for (const [key, from, to] of ranges as [ParcelKey, number, number][]) {
      const parcel = await store.take(key);
      if (!parcel?.stream) throw goneError();
      yield parcelChunk(
        parcel.stream,
        parcel.bytes,
        { source: this.source.name, positionAt: () => undefined },
        from,
        to,
      );
    }
  }

  async acknowledge(position: unknown): Promise<void> {
    if (position) await this.inbox.dropBefore((position as AirbytePosition).next);
  }

  async seek(from: unknown, target: SeekTarget): Promise<unknown> {
    if (target.to === "available") return from;
    if (target.to !== "earliest")
      throw new ConfigError(
        "An Airbyte source can seek only to earliest. To move it elsewhere: scheduler state NAME --set FILE",
      );
    await this.inbox.empty();
    return undefined;
  }

  async check(): Promise<Remark[]> {
    const described = this.jobs.map(
      ({ stream, isIncremental }) =>
        `${stream.table} (${isIncremental ? "incremental" : "full refresh"}, ${stream.mode})`,
    );
    return [{ level: "ok", message: `it passes its check, and will sync ${described.join(", ")}` }];
  }

  close(): Promise<void> {
    return this.program.close();
  }
}
