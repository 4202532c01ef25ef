import { createPrivateKey, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../../../dist/connector/engine/clickhouse/embedded.js";
import { importGlassFlow } from "../../../dist/scheduler/import/import.js";
import { parsePipelineText } from "../../../dist/scheduler/pipeline-file.js";
import { installKerberosAddOn } from "../../../dist/tools/kerberos.js";
import { apiOf, documentIn, send } from "../../support/api.ts";
import { scratchDirectory, until } from "../../support/connector.ts";
import { needsKafka } from "../../support/kafka.ts";
import { makeCertificates } from "../../support/programs.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";
import {
  makeToken,
  needsKerberos,
  PASSWORD,
  SESSION_MS,
  startSecuredKafka,
  startTokenEndpoint,
} from "../../support/secured-kafka.ts";
import { v3File } from "../import/files.ts";
import { openWizard } from "../ui/wizard-page.ts";

const { AclOperationTypes: Operation, AclResourceTypes: Resource } = kafkajs;
const password = (mechanism, text = PASSWORD) => ({ mechanism, username: "reader", password: text });
const encrypted = (key, passphrase) =>
  createPrivateKey(key).export({ type: "pkcs8", format: "pem", cipher: "aes-256-cbc", passphrase });

// Each test runs the scheduler many times, and one may compile the Kerberos add-on.
vi.setConfig({ testTimeout: 300_000 });

let starting: ReturnType<typeof startSecuredKafka> | undefined;
afterAll(async () => void (await (await starting)?.stop()));

/** A pipeline from a topic of the secured broker, which `reader` may read unless `isGranted` is false. */
async function securedPipeline(context, { isGranted = true } = {}) {
  needsKafka(context);
  starting ??= startSecuredKafka(context);
  const cluster = await starting;
  const group = `group-${randomBytes(4).toString("hex")}`;
  const pipeline = await kafkaPipeline(context, { topic: { broker: cluster.broker, partitions: 2 }, kafka: { group } });
  const { topic } = pipeline;
  async function grant(resourceType, operation) {
    const entry = {
      ...{ resourceType, operation, principal: "User:reader", host: "*" },
      resourceName: resourceType === Resource.TOPIC ? topic.name : group,
      resourcePatternType: kafkajs.ResourcePatternTypes.LITERAL,
      permissionType: kafkajs.AclPermissionTypes.ALLOW,
    };
    await topic.admin.createAcls({ acl: [entry] });
    await until(async () => expect((await topic.admin.describeAcls(entry)).resources).toHaveLength(1));
  }
  if (isGranted) for (const type of [Resource.TOPIC, Resource.GROUP]) await grant(type, Operation.READ);
  const via = (listener, settings) => ({ kafka: { brokers: cluster.at(listener), ...settings } });
  let sent = 0;
  return {
    ...{ ...pipeline, ...cluster, group, grant, via },
    tls: { ca: cluster.certificates.ca },
    /** What `check` holds against the source. It may quote no secret. */
    async faultsOf(changes, environment = {}) {
      const { stdout, stderr } = await pipeline
        .start(["check", pipeline.file(changes), "--json"], environment)
        .exited();
      expect(stdout + stderr).not.toMatch(/(right|wrong)-secret|eyJ|BEGIN|BQIA/);
      const faults = JSON.parse(stdout).findings.filter(
        ({ subject, level }) => /^source/.test(subject) && level !== "ok",
      );
      return faults.map(({ level, message }) => `${level}: ${message}`).join("\n");
    },
    /** Sends a record, and expects a run to add it to those before. */
    async loadsThrough(changes, environment = {}) {
      await topic.send([{ id: sent++ }]);
      const { code, stderr } = await pipeline.start(["run", pipeline.file(changes)], environment).exited();
      expect(code, stderr).toBe(0);
      expect(await pipeline.rows("toInt32(id)")).toEqual(Array.from({ length: sent }, (_, id) => [id]));
    },
  };
}

/** Passes connections on to `port`, and cuts one when `isCut` holds for what the client sends. */
async function startRelay(port, isCut = () => false) {
  const heard = [];
  const server = createServer((client) => {
    const broker = connect(port, "127.0.0.1");
    for (const socket of [client, broker]) socket.on("error", () => {});
    client.on("close", () => broker.destroy());
    client.on("data", (bytes) => (heard.push(bytes) && isCut(`${bytes}`) ? client.destroy() : broker.write(bytes)));
    broker.pipe(client);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return { heard, brokers: [`127.0.0.1:${server.address().port}`] };
}

test("each protocol and mechanism loads rows", async (context) => {
  const { loadsThrough, via, tls, certificates, ports, topic, group } = await securedPipeline(context);
  const { sasl: client } = await startTokenEndpoint();
  const relay = await startRelay(ports.SASL_PLAINTEXT);
  const key = encrypted(certificates.key, PASSWORD);
  for (const changes of [
    via("PLAINTEXT"),
    via("SSL", { tls }),
    via("SSL", { tls: { verify: false } }),
    via("MUTUAL", { tls: certificates }),
    via("MUTUAL", { tls: { ...certificates, key, passphrase: PASSWORD } }),
    via("SASL_PLAINTEXT", { sasl: password("PLAIN") }),
    via("SASL_PLAINTEXT", { sasl: password("scram-sha-256") }),
    via("SASL_SSL", { tls, sasl: password("plain") }),
    via("SASL_SSL", { tls, sasl: password("scram-sha-512") }),
    via("SASL_SSL", { tls, sasl: { mechanism: "oauthbearer", token: makeToken(3600) } }),
    { kafka: { brokers: relay.brokers, sasl: { ...client, extensions: { logicalCluster: "lkc-1", pool: "p" } } } },
  ])
    await loadsThrough(changes);
  expect(relay.heard.join("")).toContain(".\x01logicalCluster=lkc-1\x01pool=p\x01\x01");
  const [{ partitions }] = await topic.admin.fetchOffsets({ groupId: group, topics: [topic.name] });
  expect(partitions.find(({ partition }) => partition === 0).offset).toBe("11");
});

test("large fetches come whole over TLS", async (context) => {
  const { topic, run, rows, via, tls } = await securedPipeline(context);
  const records = Array.from({ length: 60 }, (_, id) => ({ id, text: randomBytes(7000 * id + 1).toString("hex") }));
  for (const record of records) await topic.sendMessages([{ value: record, partition: record.id % 2 }]);
  await run(via("SASL_SSL", { tls, sasl: password("scram-sha-512") }));
  const loaded = new Map(await rows("toInt32(id), text"));
  expect(records.filter(({ id, text }) => loaded.get(id) !== text).map(({ id }) => id)).toEqual([]);
});

test("check names the wrong setting, and its cure", async (context) => {
  const { faultsOf, via, tls, certificates, ports } = await securedPipeline(context);
  const stranger = makeCertificates(context, "localhost");
  const { sasl: client } = await startTokenEndpoint();
  const [sasl, key] = [password("plain"), encrypted(certificates.key, PASSWORD)];
  const signIn = (login) => via("SASL_PLAINTEXT", { sasl: login });
  const token = (...args) => signIn({ mechanism: "oauthbearer", token: makeToken(...args) });
  for (const [changes, fault] of [
    [signIn(password("plain", "wrong-secret")), /refused the username or password/],
    [signIn(password("scram-sha-256", "wrong-secret")), /refused the username or password/],
    [signIn(password("scram-sha-512")), /not offer SCRAM-SHA-512.*one of: OAUTHBEARER, PLAIN, SCRAM-SHA-256\.$/],
    [via("SASL_PLAINTEXT"), /requires a SASL sign-in.*OAUTHBEARER, PLAIN, SCRAM-SHA-256/],
    [via("SASL_SSL", { tls }), /requires a SASL sign-in.*SCRAM-SHA-512/],
    [via("PLAINTEXT", { sasl }), /takes no SASL sign-in/],
    [via("PLAINTEXT", { tls }), /does not speak TLS/],
    [via("SASL_PLAINTEXT", { tls, sasl }), /does not speak TLS/],
    [via("SASL_SSL", { sasl }), /speaks TLS. Set `tls: true`/],
    [via("MUTUAL"), /speaks TLS/],
    [via("SSL", { tls: true }), /is not trusted.*`tls.ca`/],
    [via("SSL", { tls: { ca: stranger.ca } }), /is not trusted/],
    [{ kafka: { brokers: [`127.0.0.1:${ports.SSL}`], tls } }, /is not for 127.0.0.1/],
    [via("MUTUAL", { tls }), /requires a client certificate/],
    [via("MUTUAL", { tls: { ...stranger, ...tls } }), /refused the client certificate/],
    [via("MUTUAL", { tls: { ...certificates, key: stranger.key } }), /not the key of `tls.cert`/],
    [via("MUTUAL", { tls: { ...certificates, key, passphrase: "wrong-secret" } }), /Check `tls.passphrase`/],
    [token(-60), /`sasl.token` has expired/],
    [token(3600, {}), /refused the OAuth token.*invalid_token/],
    [signIn({ ...client, client_secret: "wrong-secret" }), /token endpoint.*refused the client \(invalid_client\)/],
    [signIn({ ...client, token_url: `${client.token_url}s` }), /gave no token \(HTTP status 404\)/],
    [signIn({ ...client, token_url: `http://127.0.0.1:${await freePort()}/` }), /token endpoint.*does not answer/],
  ]) {
    const startMs = Date.now();
    expect.soft(await faultsOf(changes)).toMatch(new RegExp(`^error: .*${fault.source}`));
    expect.soft(Date.now() - startMs, fault.source).toBeLessThan(20_000);
  }
});

test("check and run name each right that is missing", async (context) => {
  const { faultsOf, refusal, file, loadsThrough, via, grant, topic, group } = await securedPipeline(context, {
    isGranted: false,
  });
  const changes = via("SASL_PLAINTEXT", { sasl: password("plain") });
  expect(await faultsOf(changes)).toMatch(/^error: .*may not see the topic.*Describe and Read/);
  await grant(Resource.TOPIC, Operation.DESCRIBE);
  // The topic is empty, so nothing but the trial would fetch.
  expect(await faultsOf(changes)).toMatch(/^error: .*may not read the topic.*Grant Read/);
  await grant(Resource.TOPIC, Operation.READ);
  expect(await faultsOf(changes)).toMatch(/^warning: .*may not use the group/);
  expect(await refusal("run", file({ kafka: { ...changes.kafka, start: { group } } }))).toMatch(/Read on the group/);
  await grant(Resource.GROUP, Operation.DESCRIBE);
  expect(await faultsOf(changes)).toMatch(/^warning: .*may not use the group/);
  await grant(Resource.GROUP, Operation.READ);
  expect(await faultsOf(changes)).toBe("");
  expect(await topic.admin.fetchOffsets({ groupId: group })).toEqual([]);
  await loadsThrough(changes);
});

test("a cut sign-in and a failing token endpoint are tried again", async (context) => {
  const { loadsThrough, faultsOf, via, ports, tls } = await securedPipeline(context);
  let cuts = 2;
  const { brokers } = await startRelay(ports.SASL_PLAINTEXT, (sent) => sent.includes("n=reader") && cuts-- > 0);
  await loadsThrough({ kafka: { brokers, sasl: password("scram-sha-256") } });
  expect(cuts).toBeLessThan(0);
  const hangingUp = await startRelay(ports.SSL, () => true);
  for (const kafka of [{ tls }, { sasl: password("plain") }])
    expect(await faultsOf({ kafka: { ...kafka, brokers: hangingUp.brokers } })).toMatch(/does not answer/);

  const endpoint = Object.assign(await startTokenEndpoint(), { status: 503 });
  const changes = via("SASL_PLAINTEXT", { sasl: endpoint.sasl });
  expect(await faultsOf(changes)).toMatch(/token endpoint.*is failing.*503/);
  const loading = loadsThrough(changes);
  await until(() => expect(endpoint.failures).toBeGreaterThan(3));
  endpoint.status = 200;
  await loading;
});

test("a stream outlives its tokens and sessions without a retry", async (context) => {
  const { topic, serve, file, hasRows, via, tls } = await securedPipeline(context);
  const endpoint = await startTokenEndpoint(SESSION_MS / 1000);
  const { url } = await serve(file(via("SASL_SSL", { tls, sasl: endpoint.sasl })));
  const sent = [];
  while (endpoint.issued.length < 4) {
    await topic.send([{ id: sent.length }]);
    sent.push([sent.length]);
    await sleep(300);
  }
  await hasRows("toInt32(id)", sent);
  const { text } = await send(`${url}/metrics`);
  expect(text).toContain("weir_retries_total");
  expect(text).not.toMatch(/^weir_retries_total.* [1-9]/m);
});

test("Kerberos signs in with a keytab or the host's ticket, and says what is wrong", async (context) => {
  needsKerberos(context);
  const { loadsThrough, faultsOf, via, tls, kdc } = await securedPipeline(context);
  const base64Of = (path) => readFileSync(path, "base64");
  const [stale, keytab_file] = [kdc.makeKeytab("reader"), kdc.makeKeytab("reader")];
  const host = { NODE_PATH: await installKerberosAddOn(), TMPDIR: scratchDirectory() };
  const signedIn = { ...host, KRB5_CONFIG: kdc.clientConfigPath, KRB5CCNAME: kdc.signIn("reader", keytab_file) };
  const kafka = {
    ...{ protocol: "SASL_SSL", mechanism: "GSSAPI", username: "reader", kerberos_realm: kdc.realm },
    ...{ kerberos_service_name: "kafka", kerberos_keytab: base64Of(keytab_file), kerberos_config: kdc.clientConfig },
  };
  const imported = parsePipelineText(importGlassFlow(v3File({ kafka })).yaml, "the result").sources[0].kafka.sasl;
  const signIn = (sasl) => via("SASL_SSL", { tls, sasl: { mechanism: "gssapi", ...sasl } });
  await loadsThrough(signIn(imported), host);
  await loadsThrough(signIn({ keytab_file, krb5_conf: kdc.clientConfig }), host);
  await loadsThrough(signIn({}), signedIn);

  const noKdc = kdc.clientConfig.replace(/:\d+/, `:${await freePort()}`);
  for (const [sasl, environment, fault] of [
    [imported, { ...host, NODE_PATH: "" }, /needs the add-on `kerberos`.*npm install/],
    [{ ...imported, keytab: base64Of(stale) }, { ...signedIn, KRB5_CLIENT_KTNAME: keytab_file }, /current keys/],
    [{ ...imported, service_name: "other" }, host, /does not know the broker as other\/localhost/],
    [{ ...imported, krb5_conf: noKdc }, host, /KDC does not answer/],
    [{}, { ...signedIn, KRB5CCNAME: "MEMORY:", KRB5_CLIENT_KTNAME: "MEMORY:" }, /Run kinit/],
  ])
    expect.soft(await faultsOf(signIn(sasl), environment)).toMatch(fault);
  await until(() => expect(readdirSync(host.TMPDIR)).toEqual([]));
});

test("the API hides the secrets, and keeps the host's Kerberos from its callers", async (context) => {
  const { serve, file, via, store, certificates } = await securedPipeline(context);
  const allowed = `${scratchDirectory()}/weir.keytab`;
  const api = await apiOf(await serve("--allow-path", dirname(allowed)));
  const pipelineWith = (settings) => documentIn(file(via("SASL_SSL", settings)));
  const save = (pipeline) => api.call("PUT /pipelines/events?paused=true", pipeline);
  const kerberos = { mechanism: "gssapi", keytab: "BQIAsecret00", krb5_conf: "# See /etc\n[libdefaults]" };
  for (const settings of [
    { sasl: { mechanism: "oauthbearer", token: PASSWORD }, tls: { ca: certificates.ca, passphrase: PASSWORD } },
    { sasl: (await startTokenEndpoint()).sasl },
    { sasl: { ...kerberos, keytab: undefined, keytab_file: allowed } },
    { sasl: kerberos },
  ]) {
    await save(pipelineWith(settings));
    expect(await save((await api.call("GET /pipelines/events/definition")).pipeline)).toMatchObject({ changed: false });
  }
  const stored = JSON.stringify(await store("select * from weir_versions"));
  expect(stored).toContain("oauthbearer");
  expect(stored + api.said.join()).not.toMatch(/right-secret|BQIAsecret/);

  for (const [changes, key] of [
    [{ keytab: undefined }, "keytab"],
    [{ keytab: undefined, keytab_file: `${scratchDirectory()}/weir.keytab` }, "keytab_file"],
    [{ krb5_conf: undefined }, "krb5_conf"],
    [{ krb5_conf: "include other.conf\n[libdefaults]" }, "krb5_conf"],
    [{ krb5_conf: `[libdefaults]\ndefault_keytab_name = ${allowed}` }, "krb5_conf"],
  ]) {
    const pipeline = pipelineWith({ sasl: { ...kerberos, ...changes } });
    for (const path of ["check", "explore/topics"])
      expect(await api.refusal(`POST /${path}`, { pipeline })).toEqual([403, `sources[0].kafka.sasl.${key}`]);
  }
});

test("the wizard connects through SASL_SSL", async (context) => {
  const { topic, serve, database, hasRows, at, tls } = await securedPipeline(context);
  const { sasl } = await startTokenEndpoint();
  await topic.send([{ id: 1 }, { id: 2 }]);
  const wizard = await openWizard(context, await serve());
  const { page, control, press, sees, next, looksRight } = wizard;
  await control("Brokers").fill(at("SASL_SSL")[0]);
  await control("Security protocol").selectOption("SASL_SSL");
  await control("Username").fill("reader");
  await control("Password").fill("wrong-secret");
  await press("Connect");
  await sees("is not trusted");
  await page.getByText("Certificates", { exact: true }).click();
  await control("CA certificate").fill(tls.ca);
  await press("Connect");
  await sees("refused the username or password");
  await control("SASL mechanism").selectOption("gssapi");
  await control("Principal").fill("reader");
  await looksRight();
  await control("SASL mechanism").selectOption("oauthbearer");
  await control("Token URL").fill(sasl.token_url);
  await control("Client ID").fill(sasl.client_id);
  await control("Client secret").fill(sasl.client_secret);
  await control("Scope").fill(sasl.scope);
  await control("Extensions").pressSequentially("logicalCluster=lkc-1, identityPoolId=pool-1");
  await looksRight();
  await next("Choose what to read", "Connect");
  await control("Topic").selectOption(topic.name);
  await next("Check the fields");
  await wizard.skipStages();
  await wizard.connectClickHouse(database);
  await next("Review and deploy");
  await sees("identityPoolId: pool-1");
  await control("Pipeline name").fill("mine");
  await wizard.deploy("mine");
  await hasRows("toInt32(id)", [[1], [2]], topic.name);
});
