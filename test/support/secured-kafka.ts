import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { freePort } from "../../dist/connector/engine/clickhouse/embedded.js";
import { startKdc } from "../../dist/tools/kerberos.js";
import { findProgram, startKafka } from "../../dist/tools/servers.js";
import { makeCertificates, needs } from "./programs.ts";

export const PASSWORD = "right-secret";
export const SESSION_MS = 8000;
const KERBEROS_PROGRAMS = ["krb5kdc", "kadmin.local", "kinit", "krb5-config", "g++", "make"];
const PROTOCOLS = { SSL: "SSL", MUTUAL: "SSL", SASL_PLAINTEXT: "SASL_PLAINTEXT", SASL_SSL: "SASL_SSL" };

export function needsKerberos(context) {
  for (const program of KERBEROS_PROGRAMS)
    needs(context, program, "apt-get install krb5-kdc krb5-admin-server krb5-user libkrb5-dev g++ make");
}

const login = (listener, mechanism, module, options = "") =>
  `listener.name.${listener}.${mechanism}.sasl.jaas.config=${module}LoginModule required ${options};`;
const KAFKA = "org.apache.kafka.common.security";

/**
 * One broker with the authorizer and a listener for each protocol. MUTUAL requires a client certificate. Every sign-in
 * is as the user `reader`, who has no rights until a test grants them, and the anonymous user may do anything.
 */
export async function startSecuredKafka(context) {
  const certificates = makeCertificates(context, "localhost");
  const kdc = KERBEROS_PROGRAMS.every(findProgram) ? await startKdc() : undefined;
  const ports = {};
  for (const name of Object.keys(PROTOCOLS)) ports[name] = await freePort();
  const inline = (pem) => pem.replaceAll("\n", "\\n");
  const acceptor = `useKeyTab=true storeKey=true isInitiator=false keyTab="${kdc?.makeKeytab("kafka/localhost")}" principal="kafka/localhost@${kdc?.realm}"`;
  const protocols = Object.entries({ ...PROTOCOLS, PLAINTEXT: "PLAINTEXT", CONTROLLER: "PLAINTEXT" });
  const settings = [
    `listener.security.protocol.map=${protocols.map((pair) => pair.join(":"))}`,
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
    `connections.max.reauth.ms=${SESSION_MS}`,
    "ssl.keystore.type=PEM",
    `ssl.keystore.key=${inline(certificates.key)}`,
    `ssl.keystore.certificate.chain=${inline(certificates.cert)}`,
    "ssl.truststore.type=PEM",
    `ssl.truststore.certificates=${inline(certificates.ca)}`,
    "ssl.principal.mapping.rules=RULE:^CN=.*$/reader/",
    "listener.name.mutual.ssl.client.auth=required",
    "sasl.kerberos.service.name=kafka",
    "sasl.kerberos.principal.to.local.rules=RULE:[1:$1]",
    "listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,OAUTHBEARER",
    `listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER${kdc ? ",GSSAPI" : ""}`,
    ...["sasl_plaintext", "sasl_ssl"].flatMap((listener) => [
      login(listener, "plain", `${KAFKA}.plain.Plain`, `user_reader="${PASSWORD}"`),
      login(listener, "scram-sha-256", `${KAFKA}.scram.Scram`),
      login(listener, "scram-sha-512", `${KAFKA}.scram.Scram`),
      login(listener, "oauthbearer", `${KAFKA}.oauthbearer.OAuthBearer`, 'unsecuredLoginStringClaim_sub="broker"'),
      login(listener, "gssapi", "com.sun.security.auth.module.Krb5", acceptor),
    ]),
  ];
  const listeners = Object.entries(ports).map((pair) => `--listener=${pair.join(":")}`);
  const env = {
    ...process.env,
    ...(kdc && { JAVA_TOOL_OPTIONS: `-Djava.security.krb5.conf=${kdc.clientConfigPath}` }),
  };
  const server = await startKafka(settings, [...listeners, `--scram=reader:${PASSWORD}`], env).catch(async (error) => {
    await kdc?.stop();
    throw error;
  });
  return {
    ...{ certificates, kdc, ports, broker: server.broker },
    at: (listener) => [listener === "PLAINTEXT" ? server.broker : `localhost:${ports[listener]}`],
    stop: () => Promise.all([server.stop(), kdc?.stop()]),
  };
}

/** Unsigned, as the broker's built-in validator takes them. */
export function makeToken(lifetimeS, claims = { sub: "reader" }) {
  const parts = [{ alg: "none" }, { ...claims, exp: Date.now() / 1000 + lifetimeS }];
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".")}.`;
}

/** It knows one client and one scope. Set `status` to make it fail. */
export async function startTokenEndpoint(lifetimeS = 600) {
  const endpoint = { issued: [], status: 200, failures: 0 };
  const server = createServer(async (request, response) => {
    const answer = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    const credentials = atob(request.headers.authorization.replace("Basic ", ""));
    if (request.url !== "/token") return answer(404, {});
    if (endpoint.status !== 200) {
      endpoint.failures++;
      return answer(endpoint.status, { credentials });
    }
    if (credentials !== `weir:${PASSWORD}%2B`) return answer(401, { error: "invalid_client", credentials });
    if ((await text(request)) !== "grant_type=client_credentials&scope=kafka")
      return answer(400, { error: "invalid_scope" });
    endpoint.issued.push(makeToken(lifetimeS));
    return answer(200, { access_token: endpoint.issued.at(-1), token_type: "Bearer", expires_in: lifetimeS });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const token_url = `http://127.0.0.1:${server.address().port}/token`;
  const sasl = {
    mechanism: "oauthbearer",
    token_url,
    client_id: "weir",
    client_secret: `${PASSWORD}+`,
    scope: "kafka",
  };
  return Object.assign(endpoint, { sasl });
}
