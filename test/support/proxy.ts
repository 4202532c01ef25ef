import { once } from "node:events";
import { createServer, request } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { Relay } from "../../tools/relay.ts";

export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections?.();
    server.close();
  });
  return String(server.address().port);
}

/**
 * Stands between the connector and a real server. `handle` gets each call, with its `sql`, and returns the reply to
 * give, or nothing to cut the connection. `call.forward()` asks the server; it can be given another port or SQL.
 */
export async function startProxy(connection, handle = (call) => call.forward(), tls = undefined) {
  const calls = [];
  const onRequest = async (incoming, outgoing) => {
    const url = new URL(incoming.url, "http://127.0.0.1");
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const inUrl = url.searchParams.has("query");
    const sql = inUrl ? url.searchParams.get("query") : body.toString();
    const forward = async ({
      port = connection.port,
      sql: newSql = sql,
      keepBytes = undefined,
      beforeLastByte = undefined,
    } = {}) => {
      if (inUrl) url.searchParams.set("query", newSql);
      const payload = inUrl ? body : Buffer.from(newSql);
      const { "transfer-encoding": _, ...headers } = incoming.headers;
      const onward = request({
        host: "127.0.0.1",
        port,
        method: "POST",
        path: url.pathname + url.search,
        agent: false,
        headers: { ...headers, "content-length": payload.length },
      });
      if (beforeLastByte)
        onward.write(payload.subarray(0, -1), () => beforeLastByte().then(() => onward.end(payload.subarray(-1))));
      else if (keepBytes === undefined) onward.end(payload);
      else onward.write(payload.subarray(0, keepBytes), () => onward.socket.end());
      const [reply] = await once(onward, "response");
      const { "transfer-encoding": _encoding, connection: _connection, ...replyHeaders } = reply.headers;
      return { status: reply.statusCode, headers: replyHeaders, body: await buffer(reply) };
    };
    const call = { sql, body, parameters: url.searchParams, headers: incoming.headers, isInsert: inUrl, forward };
    calls.push(call);
    const reply = await Promise.resolve(handle(call)).catch(() => undefined);
    if (reply) outgoing.writeHead(reply.status, reply.headers).end(reply.body);
    else incoming.socket.destroy();
  };
  const port = await listen(tls ? createSecureServer(tls, onRequest) : createServer(onRequest));
  return { port, calls };
}

/** Relays a TCP server's bytes, which `watch` sees. */
export async function startRelay(port, watch = () => undefined) {
  const relay = Object.assign(await Relay.to(port), { watch });
  onTestFinished(() => relay.close());
  return relay;
}

export const isChange = (sql) => /^(CREATE|ALTER|DROP|EXCHANGE|RENAME|INSERT.*SELECT)/s.test(sql);
