import { text } from "node:stream/consumers";
import type { Call } from "./call.ts";

export async function sql(
  { host, signal }: Call,
  { query, format }: { query: string; format: string },
): Promise<string> {
  const server = await host.connect("embedded", { graceMs: 0, warn: host.log.warn, signal });
  try {
    return await text(await server.read(query, { settings: { default_format: format } }));
  } finally {
    await server.close();
  }
}
