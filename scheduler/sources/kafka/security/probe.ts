import type { ConnectionOptions } from "node:tls";
import { type Address, openSocket } from "./socket.ts";

const PROBE_TIMEOUT_MS = 5000;
const UNSUPPORTED_SASL_MECHANISM = 33;
/** SaslHandshake version 0 from "weir", for the mechanism "?". A listener with SASL refuses it, and lists its own. */
const QUESTION = Buffer.from("00000011 0011 0000 00000000 000477656972 00013f".replaceAll(" ", ""), "hex");

export interface Probed {
  /** Whether the connection was made, and with TLS its handshake. */
  isConnected: boolean;
  /** Absent unless Kafka answered. Empty on a listener without SASL. */
  mechanisms?: string[];
  error?: Error;
}

function mechanismsIn(frame: Buffer): string[] {
  if (frame.readInt16BE(8) !== UNSUPPORTED_SASL_MECHANISM) return [];
  const names: string[] = [];
  for (let at = 14; names.length < frame.readInt32BE(10); ) {
    const end = at + 2 + frame.readUInt16BE(at);
    names.push(frame.toString("latin1", at + 2, end));
    at = end;
  }
  return names.filter((name) => /^[\w-]{1,20}$/.test(name)).sort();
}

/** Asks a listener how it wants to be spoken to. No password or token is sent. */
export function probe(address: Address, tls: ConnectionOptions | undefined, signal: AbortSignal): Promise<Probed> {
  return new Promise((resolve) => {
    const found: Probed = { isConnected: false };
    const socket = openSocket(address, tls, () => {
      found.isConnected = true;
      socket.write(QUESTION);
    });
    const end = () => void socket.destroy();
    const timer = setTimeout(end, PROBE_TIMEOUT_MS);
    signal.addEventListener("abort", end);
    socket
      .on("data", (frame: Buffer) => {
        try {
          found.mechanisms = mechanismsIn(frame);
        } catch {
          // It is not Kafka.
        }
        end();
      })
      .on("error", (error) => {
        found.error ??= error;
      })
      .on("close", () => {
        clearTimeout(timer);
        signal.removeEventListener("abort", end);
        resolve(found);
      });
  });
}
