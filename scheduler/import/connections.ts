import type { KafkaSource, Sink } from "../../spec/glassflow.ts";
import { PASSWORD_MECHANISMS } from "../../spec/kafka-security.ts";
import { decodeBase64, hasReference } from "./encoded.ts";
import type { Warn } from "./warn.ts";

type KafkaParams = KafkaSource["connection_params"];

const PEM_KEYS = { ca: "root_ca", cert: "client_cert", key: "client_key" } as const;

function kerberosOf(params: KafkaParams, warn: Warn) {
  const { username, kerberos_realm: realm, kerberos_config: config } = params;
  warn("Kerberos needs an add-on: see docs/kafka-security.md.");
  if (params.password) warn("The Kafka password is left out: Weir signs in to Kerberos with a keytab.");
  return {
    mechanism: "gssapi",
    principal: username && realm && !username.includes("@") ? `${username}@${realm}` : username || undefined,
    service_name: params.kerberos_service_name || undefined,
    keytab: params.kerberos_keytab || undefined,
    krb5_conf: config ? (decodeBase64(config) ?? config) : undefined,
  };
}

function saslOf(params: KafkaParams, warn: Warn) {
  const { mechanism = "NO_AUTH", username, password = "" } = params;
  const name = mechanism.trim().toLowerCase();
  if (name === "gssapi") return kerberosOf(params, warn);
  if (name === "no_auth") {
    if (username) warn("The Kafka username and password are left out, because no mechanism uses them.");
  } else if (!PASSWORD_MECHANISMS.some((known) => known === name) && !hasReference(mechanism)) {
    warn("The Kafka mechanism is left out: it is none of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and GSSAPI.");
  } else if (!username) {
    warn("The Kafka mechanism is left out, because it has no username.");
  } else {
    if (params.skip_auth) warn("skip_auth is left out: GlassFlow's consumer signs in regardless, and so will Weir.");
    return { mechanism: hasReference(mechanism) ? mechanism : name, username, password };
  }
  return undefined;
}

function pemOf(value: string, key: string, warn: Warn): string {
  if (hasReference(value)) warn(`The variable for ${key} must now hold PEM text, not its base64.`);
  return decodeBase64(value) ?? value;
}

function tlsOf(params: KafkaParams, warn: Warn) {
  const given = Object.entries(PEM_KEYS).flatMap(([name, key]) =>
    params[key] ? { name, key, value: params[key] } : [],
  );
  if (!params.protocol?.endsWith("ssl")) {
    for (const { key } of given) warn(`${key} is left out, because the Kafka protocol has no TLS.`);
    return undefined;
  }
  if (given.length === 0 && !params.skip_tls_verification) return true;
  return {
    ...Object.fromEntries(given.map(({ name, key, value }) => [name, pemOf(value, key, warn)])),
    verify: params.skip_tls_verification ? false : undefined,
  };
}

export function kafkaOf({ connection_params: params, topic }: KafkaSource, warn: Warn) {
  return { brokers: [params.brokers].flat(), topic, sasl: saslOf(params, warn), tls: tlsOf(params, warn) };
}

export function clickHouseOf(server: Sink["connection_params"], warn: Warn) {
  const { host, secure, username, password } = server;
  const port = server.http_port ?? (secure ? 8443 : 8123);
  if (server.http_port === undefined)
    warn(`The sink has no http_port, and Weir does not use the native port, so ${port} is assumed.`);
  return {
    host,
    port: /^\d+$/.test(String(port)) ? Number(port) : port,
    protocol: secure ? "https" : "http",
    username,
    password,
    tls: secure && server.skip_certificate_verification ? { verify: false } : undefined,
  };
}
