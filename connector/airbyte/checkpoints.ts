import type { StreamDescriptor } from "../../spec/airbyte.ts";
import type { Ledger } from "../engine/load.ts";
import type { JsonInput, Span } from "../engine/records/json-input.ts";
import { Members } from "../engine/records/members.ts";
import { flushOutput } from "./output.ts";
import type { StreamLoader } from "./stream-loader.ts";
import { streamId } from "./streams.ts";

/** The state as it came, byte for byte, with our count. The protocol wants that written with a decimal point. */
function echoOf(input: JsonInput, state: Span, recordCount: number): string {
  const members: string[] = [];
  for (const member = new Members().open(input, state); member.next(input); ) {
    if (input.text(member.key) !== "destinationStats")
      members.push(`${input.source(member.key)}:${input.source(member.value)}`);
  }
  members.push(`"destinationStats":{"recordCount":${recordCount}.0}`);
  return `{"type":"STATE","state":{${members.join(",").replaceAll("\r", " ")}}}\n`;
}

/**
 * Airbyte's ledger: a state is echoed once the records before it are stored. An overwrite without generation ids cannot
 * be resumed, so its rows count as stored only after the swap, and the states that cover them wait for that.
 */
export class Checkpoints implements Ledger<number> {
  readCount = 0;
  private readonly byStream: Map<string, StreamLoader>;
  private readonly waiting: { echo: string; needsSwap: boolean }[] = [];
  private readonly held: string[] = [];
  private isAllHeld = false;

  constructor(private readonly loaders: readonly StreamLoader[]) {
    this.byStream = new Map(loaders.map((loader) => [streamId(loader.stream), loader]));
  }

  /** A state with no `stream` covers them all. */
  add(input: JsonInput, state: Span, stream: StreamDescriptor | undefined): void {
    const covered = stream ? [this.byStream.get(streamId(stream)) ?? []].flat() : this.loaders;
    let recordCount = 0;
    for (const { records } of covered) {
      recordCount += records.uncounted;
      records.uncounted = 0;
    }
    const needsSwap = this.isAllHeld || covered.some((loader) => loader.stream.mode === "overwrite");
    if (needsSwap && !stream) this.isAllHeld = true;
    this.waiting.push({ echo: echoOf(input, state, recordCount), needsSwap });
    this.readCount++;
  }

  async commit(end: number): Promise<void> {
    const stored = this.waiting.splice(0, this.waiting.length - (this.readCount - end));
    for (const { echo, needsSwap } of stored) if (needsSwap) this.held.push(echo);
    await this.print(stored.filter(({ needsSwap }) => !needsSwap).map(({ echo }) => echo));
  }

  async releaseAfterSwap(): Promise<void> {
    await this.print(this.held.splice(0));
  }

  private async print(echoes: string[]): Promise<void> {
    for (const echo of echoes) process.stdout.write(echo);
    if (echoes.length > 0) await flushOutput();
  }
}
