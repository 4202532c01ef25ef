import { connect, isIP, type Socket } from "node:net";
import { type ConnectionOptions, connect as connectSecurely, createSecureContext } from "node:tls";
import { messageOf, systemErrorCode } from "../../../../connector/engine/clickhouse/errors.ts";
import type { Tls } from "../../../../spec/kafka-security.ts";
import { ConfigError } from "../../../../spec/parse.ts";
import { FrameReader } from "../frame-reader.ts";

export interface Address {
  host: string;
  port: number;
}

function adviceOnKey(error: unknown, isEncrypted: boolean): string {
  if (systemErrorCode(error)?.endsWith("MISMATCH")) return "`tls.key` is not the key of `tls.cert`. Give a pair.";
  return isEncrypted
    ? "`tls.key` is encrypted, and cannot be opened. Check `tls.passphrase`."
    : `\`tls.cert\` or \`tls.key\` cannot be read (${messageOf(error)}). Give each as whole PEM text, with its line breaks.`;
}

/** Undefined without TLS. */
export function tlsOptionsOf(tls: Tls): ConnectionOptions | undefined {
  if (typeof tls === "boolean") return tls ? { rejectUnauthorized: true } : undefined;
  const { verify, ...certificates } = tls;
  try {
    return { rejectUnauthorized: verify, secureContext: createSecureContext(certificates) };
  } catch (error) {
    throw new ConfigError(adviceOnKey(error, Boolean(tls.key?.includes("ENCRYPTED"))));
  }
}

/** Each of its "data" events is one whole response. */
export function openSocket({ host, port }: Address, tls: ConnectionOptions | undefined, onConnect: () => void): Socket {
  const onread = new FrameReader(
    (frame) => socket.emit("data", frame),
    (error) => socket.destroy(error),
  );
  const address = { host, port, onread };
  const socket: Socket = tls
    ? connectSecurely({ ...address, servername: isIP(host) ? undefined : host, ...tls }, onConnect)
    : connect(address, onConnect);
  return socket.setNoDelay().setKeepAlive(true, 60_000);
}
