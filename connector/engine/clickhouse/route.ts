import http from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import { checkServerIdentity } from "node:tls";
import type { Connection } from "../../../spec/connection.ts";
import { guardWrites } from "./guard.ts";

/** Where to open sockets: the server itself, or the near end of a tunnel. */
export interface Route {
  host: string;
  port: number;
  /** Why the tunnel last failed, which a socket through it cannot tell. */
  fault(): { message: string; mayPass: boolean } | undefined;
  close(): void;
}

const CONNECT_TIMEOUT_MS = 15_000;

export const bareHost = (connection: Connection) => connection.host.replace(/^\[|\]$/g, "");

export async function openRoute(connection: Connection): Promise<Route> {
  const target = { host: bareHost(connection), port: Number(connection.port) };
  const tunnel = connection.tunnel_method;
  if (!tunnel || tunnel.tunnel_method === "NO_TUNNEL") return { ...target, fault: () => undefined, close: () => {} };
  const { openTunnel } = await import("./tunnel.ts");
  return openTunnel(tunnel, target);
}

/** A firewall that drops packets would otherwise look like a service that is waking, for minutes. */
function limitConnectTime(socket: Socket): void {
  const timer = setTimeout(() => {
    if (socket.connecting)
      socket.destroy(Object.assign(new Error("connect timed out"), { code: "ETIMEDOUT", syscall: "connect" }));
  }, CONNECT_TIMEOUT_MS).unref();
  socket.once("close", () => clearTimeout(timer));
}

/** An agent whose sockets follow `route`, while the Host header and the certificate go by the server's own name. */
export function agentFor(connection: Connection, route: Route, guard?: () => void): http.Agent {
  const host = bareHost(connection);
  const agent =
    connection.protocol === "http"
      ? new http.Agent({ keepAlive: true })
      : new https.Agent({
          keepAlive: true,
          ca: connection.tls?.ca,
          rejectUnauthorized: connection.tls?.verify ?? true,
          servername: isIP(host) ? "" : host,
          checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate),
        });
  const connect = agent.createConnection.bind(agent);
  agent.createConnection = (options) => {
    const socket = connect({ ...options, host: route.host, port: route.port }) as Socket;
    limitConnectTime(socket);
    if (guard) guardWrites(socket, guard);
    return socket;
  };
  return agent;
}
