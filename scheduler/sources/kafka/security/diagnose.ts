// A broker hangs up on most wrong settings, just as when it restarts. So a setting is blamed only on evidence.
import { messageOf, systemErrorCode } from "../../../../connector/engine/clickhouse/errors.ts";
import type { KafkaConfig } from "../../../../spec/kafka.ts";
import type { Sasl, Tls } from "../../../../spec/kafka-security.ts";
import { failedBroker, protocolErrorType } from "../kafkajs.ts";
import { probe } from "./probe.ts";
import { type Address, tlsOptionsOf } from "./socket.ts";

const UNREACHED = /ECONNREFUSED|UNREACH|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|Connection timeout|no answer in/;
const CLIENT_REFUSED = /alert (bad certificate|certificate \w+|unknown ca|unsupported certificate|handshake failure)/;

const labelOf = ({ host, port }: Address) => `${host}:${port}`;

function adviceOnCertificates(error: unknown, address: Address, tls: Tls): string | undefined {
  const [broker, code, message] = [labelOf(address), systemErrorCode(error) ?? "", messageOf(error)];
  if (CLIENT_REFUSED.test(message)) {
    const hasPair = typeof tls === "object" && tls.cert && tls.key;
    const orCiphers = message.includes("handshake failure") ? " Or else it shares no cipher with Node." : "";
    return hasPair
      ? `${broker} refused the client certificate. Check that \`tls.cert\` is in date, and from a CA that the broker trusts.${orCiphers}`
      : `${broker} requires a client certificate. Set \`tls.cert\` and \`tls.key\`.${orCiphers}`;
  }
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
    return `The certificate of ${broker} is not for ${address.host}. Use a name that it lists, in \`brokers\` and in the broker's advertised.listeners.`;
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code))
    return `The certificate of ${broker} is out of date. Renew it, or check this host's clock.`;
  return /CERT|SIGNATURE|ISSUER/.test(code)
    ? `The certificate of ${broker} is not trusted (${code}). Put its CA in \`tls.ca\`.`
    : undefined;
}

function adviceOnMechanism(offered: string[], broker: string, sasl: Sasl | undefined): string | undefined {
  if (offered.length === 0) return undefined;
  if (!sasl) return `${broker} requires a SASL sign-in. Set \`sasl\`, with one of: ${offered.join(", ")}.`;
  const mechanism = sasl.mechanism.toUpperCase();
  return offered.includes(mechanism)
    ? undefined
    : `${broker} does not offer ${mechanism}. Set \`sasl.mechanism\` to one of: ${offered.join(", ")}.`;
}

async function adviceOnListener(error: unknown, address: Address, { sasl, tls }: KafkaConfig, signal: AbortSignal) {
  const broker = labelOf(address);
  const asSet = await probe(address, tlsOptionsOf(tls), signal);
  if (asSet.mechanisms?.length === 0 && protocolErrorType(error) === "ILLEGAL_SASL_STATE")
    return `${broker} takes no SASL sign-in. Remove \`sasl\`, or use the port of a SASL listener.`;
  if (asSet.mechanisms) return adviceOnMechanism(asSet.mechanisms, broker, sasl);
  const advice = adviceOnCertificates(asSet.error, address, tls);
  if (advice || signal.aborted) return advice;
  const other = await probe(address, tls ? undefined : { rejectUnauthorized: false }, signal);
  if (tls)
    return other.mechanisms && `${broker} does not speak TLS. Remove \`tls\`, or use the port of a TLS listener.`;
  return other.isConnected || CLIENT_REFUSED.test(messageOf(other.error))
    ? `${broker} speaks TLS. Set \`tls: true\`, or use the port of a plain listener.`
    : undefined;
}

/** What the user has to mend, if it is their setting or their rights. Otherwise it may be an outage. */
export async function diagnose(
  error: unknown,
  config: KafkaConfig,
  { hasWorked, signal }: { hasWorked: boolean; signal: AbortSignal },
): Promise<string | undefined> {
  const type = protocolErrorType(error);
  if (type === "TOPIC_AUTHORIZATION_FAILED")
    return `This user may not see the topic ${config.topic}. Check its name, and grant Describe and Read on it.`;
  if (type === "GROUP_AUTHORIZATION_FAILED")
    return "This user may not use the consumer group. Grant it Read on the group.";
  if (type === "SASL_AUTHENTICATION_FAILED")
    return `Kafka refused the username or password. Check \`sasl.username\` and \`sasl.password\`, and that the user is set up for ${config.sasl?.mechanism.toUpperCase()}.`;
  if ((error as Error).name === "KafkaJSSASLAuthenticationError")
    return `The sign-in to Kafka failed. Check \`sasl\`. ${messageOf(error)}`;
  const address = failedBroker(error);
  if (!address || signal.aborted || UNREACHED.test(`${systemErrorCode(error)} ${messageOf(error)}`)) return undefined;
  const advice = adviceOnCertificates(error, address, config.tls);
  // Settings that have worked are not in doubt, and a broker in trouble needs no more connections.
  return advice || hasWorked ? advice : adviceOnListener(error, address, config, signal);
}
