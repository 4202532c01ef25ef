// The reading half of Confluent's schema registry, for tests and benchmarks.
import { once } from "node:events";
import http, { type RequestListener } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";

interface Entry {
  id: number;
  subject: string;
  version: number;
  schema: string;
  /** Absent for Avro. */
  schemaType?: "PROTOBUF" | "JSON";
  references?: { name: string; subject: string; version: number }[];
}

/** A message in Confluent's framing. */
export function framed(id: number, ...parts: Uint8Array[]): Buffer {
  const message = Buffer.concat([Buffer.alloc(5), ...parts]);
  message.writeInt32BE(id, 1);
  return message;
}

/** `login` is `user:password`. */
export async function startRegistry({ login, tls }: { login?: string; tls?: https.ServerOptions } = {}) {
  const entries: Entry[] = [];
  const state = { failsWith: undefined as number | undefined, failures: 0 };
  function answer(path: string, authorization?: string): [status: number, body: object] {
    const refusal = (code: number): [number, object] => [Number(String(code).slice(0, 3)), { error_code: code }];
    if (state.failsWith) {
      state.failures++;
      return refusal(state.failsWith);
    }
    if (login && authorization !== `Basic ${btoa(login)}`) return refusal(401);
    const [, id] = /^\/schemas\/ids\/(\d+)$/.exec(path) ?? [];
    const [, subject, version] = /^\/subjects\/([^/]+)\/versions\/(\w+)$/.exec(path) ?? [];
    if (id) {
      const { schema, schemaType, references } = entries.find((entry) => entry.id === Number(id)) ?? {};
      return schema ? [200, { schema, schemaType, references }] : refusal(40403);
    }
    if (!subject) return refusal(404);
    const versions = entries.filter((entry) => entry.subject === decodeURIComponent(subject));
    const entry = versions.at(version === "latest" ? -1 : Number(version) - 1);
    return entry ? [200, entry] : refusal(versions.length > 0 ? 40402 : 40401);
  }
  const listener: RequestListener = ({ url = "", headers }, response) => {
    const [status, body] = answer(url.split("?")[0], headers.authorization);
    response.writeHead(status, { "content-type": "application/vnd.schemaregistry.v1+json" }).end(JSON.stringify(body));
  };
  const server = (tls ? https.createServer(tls, listener) : http.createServer(listener)).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    state,
    /** Returns the schema's id. Ids count from 1. */
    register(subject: string, schema: string | object, more: Pick<Entry, "schemaType" | "references"> = {}): number {
      const version = entries.filter((entry) => entry.subject === subject).length + 1;
      const text = typeof schema === "string" ? schema : JSON.stringify(schema);
      return entries.push({ id: entries.length + 1, subject, version, schema: text, ...more });
    },
    stop: () => server.close().closeAllConnections(),
  };
}
