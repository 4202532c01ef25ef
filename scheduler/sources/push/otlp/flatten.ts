import type { Signal } from "../../../../spec/push.ts";
import type { Block } from "../../block-chunk.ts";
import type { MemoryShare } from "../budget.ts";
import { tooLarge } from "../limits.ts";
import { decodeRequest, type Encoding } from "./decode.ts";
import type { Attributed, Request, Scope } from "./messages.ts";
import { logRecords, metricRecords, spanRecords } from "./records.ts";
import { attributesOf, membersOf } from "./values.ts";

/** Each record repeats its resource and its scope, so a small request can make any number of bytes. */
const FLAT_BYTES_MAX = 64 * 2 ** 20;

class Flattener {
  private readonly texts: string[] = [];
  private readonly starts: number[] = [];
  private readonly ends: number[] = [];
  private size = 0;
  private resource = "";

  beginResource(resource: Attributed | null): void {
    this.resource = membersOf({ resource_attributes: attributesOf(resource?.attributes) });
  }

  addScope<Item>(scope: Scope | null, items: Item[], recordsOf: (item: Item) => Iterable<object>): void {
    const { name = "", version = "", attributes } = scope ?? {};
    const own = membersOf({ scope_name: name, scope_version: version, scope_attributes: attributesOf(attributes) });
    for (const item of items)
      for (const record of recordsOf(item)) this.add(`{${membersOf(record)},${this.resource},${own}}`);
  }

  private add(text: string): void {
    this.texts.push(text);
    this.starts.push(this.size);
    this.size += Buffer.byteLength(text);
    this.ends.push(this.size);
    if (this.size > FLAT_BYTES_MAX) throw tooLarge("64 MiB once each record has its resource's attributes");
  }

  finish(share: Pick<MemoryShare, "hold">): Block {
    share.hold(this.size);
    return { bytes: Buffer.from(this.texts.join("")), starts: this.starts, ends: this.ends };
  }
}

/** The records of an export request, as JSON. */
export function flatten(signal: Signal, encoding: Encoding, body: Buffer, share: Pick<MemoryShare, "hold">): Block {
  const request: Partial<Request> = decodeRequest(signal, encoding, body);
  const flattener = new Flattener();
  for (const { resource, scopeLogs } of request.resourceLogs ?? []) {
    flattener.beginResource(resource);
    for (const { scope, logRecords: logs } of scopeLogs) flattener.addScope(scope, logs, logRecords);
  }
  for (const { resource, scopeSpans } of request.resourceSpans ?? []) {
    flattener.beginResource(resource);
    for (const { scope, spans } of scopeSpans) flattener.addScope(scope, spans, spanRecords);
  }
  for (const { resource, scopeMetrics } of request.resourceMetrics ?? []) {
    flattener.beginResource(resource);
    for (const { scope, metrics } of scopeMetrics) flattener.addScope(scope, metrics, metricRecords);
  }
  return flattener.finish(share);
}
