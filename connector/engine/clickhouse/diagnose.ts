import { once } from "node:events";
import { connect } from "node:tls";
import type { Connection } from "../../../spec/connection.ts";
import { ForeignReplyError, messageOf, serverErrorType, systemErrorCode } from "./errors.ts";
import type { Route } from "./route.ts";

const PROBE_TIMEOUT_MS = 3000;

/** Only shakes hands, so no credential goes to a server that was not verified. */
async function speaksTls({ host, port }: Route): Promise<boolean> {
  const socket = connect({ host, port, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    return true;
  } catch {
    return false;
  } finally {
    socket.on("error", () => {}).destroy();
  }
}

export interface Diagnosis {
  message: string;
  /** Whether a server that is only restarting would look the same. */
  mayPass: boolean;
}

/** Says which setting is wrong when the first request fails, or nothing if the server may just be waking. */
export async function diagnose(error: unknown, connection: Connection, route: Route): Promise<Diagnosis | undefined> {
  if (serverErrorType(error) !== undefined) return undefined;
  const { host, port, protocol } = connection;
  const address = `${host}:${port}`;
  const code = systemErrorCode(error) ?? "";
  const final = (message: string) => ({ message, mayPass: false });
  const passing = (message: string) => ({ message, mayPass: true });
  const portAdvice = "Set `port` to ClickHouse's HTTP port, usually 8123 for http and 8443 for https.";

  const tunnelFault = route.fault();
  if (tunnelFault) return tunnelFault;
  if (code === "ENOTFOUND" || code === "EAI_AGAIN") return passing(`The host ${host} was not found. Check \`host\`.`);
  if (code === "ECONNREFUSED") {
    return passing(
      `Nothing listens on ${address}: connection refused. Check \`host\`, and that ClickHouse runs. ${portAdvice}`,
    );
  }
  if (/UNREACH/.test(code) || (error as NodeJS.ErrnoException).syscall === "connect") {
    return passing(`${address} cannot be reached. Check \`host\`, \`port\`, and any firewall or IP allow list.`);
  }
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return final(`The server's certificate is not for ${host}. Set \`host\` to a name that the certificate lists.`);
  }
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code)) {
    return final(`The certificate of ${address} is out of date (${messageOf(error)}). Renew it.`);
  }
  if (/CERT|SIGNATURE|ISSUER/.test(code)) {
    return final(`The certificate of ${address} is not trusted (${messageOf(error)}). Put its CA in \`tls.ca\`.`);
  }
  if (code === "EPROTO" || code.startsWith("ERR_SSL")) {
    return final(
      `${address} does not speak HTTPS. Set \`protocol\` to "http", or \`port\` to the HTTPS port, usually 8443.`,
    );
  }
  const isForeign =
    code.startsWith("HPE_") || (error instanceof ForeignReplyError && error.status < 500 && error.status !== 429);
  const hungUp = protocol === "http" && (code === "ECONNRESET" || code === "EPIPE");
  if (!isForeign && !hungUp) return undefined;
  if (protocol === "http" && (await speaksTls(route))) {
    return final(`${address} speaks HTTPS, not HTTP. Set \`protocol\` to "https".`);
  }
  return {
    message: `${address} does not answer as ClickHouse's HTTP interface does (${messageOf(error)}). ${portAdvice} The native ports 9000 and 9440 do not work.`,
    mayPass: hungUp,
  };
}
