import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { freePort } from "../dist/connector/engine/clickhouse/embedded.js";
import { startPostgres } from "../dist/tools/servers.js";
import { send } from "./support/api.ts";
import { destination, scratchDirectory, until } from "./support/connector.ts";
import { needs } from "./support/programs.ts";
import { needsPostgres, startScheduler } from "./support/scheduler.ts";

const TOKEN = "the-token";
const { version } = JSON.parse(readFileSync("package.json", "utf8"));

function toolOf(context, name, condaPackage) {
  const path = needs(context, name, `micromamba create -p DIR -c conda-forge ${condaPackage}, and put DIR/bin on PATH`);
  const HOME = scratchDirectory();
  return async (args, env = {}) => (await promisify(execFile)(path, args, { env: { HOME, ...env } })).stdout;
}

async function ownPostgres(context) {
  needsPostgres(context);
  const postgres = await startPostgres();
  onTestFinished(postgres.stop);
  return postgres;
}

/** Runs a container's command here: on loopback, on free ports, and with a /tmp of its own. */
async function startContainer([program, ...args], environment) {
  expect(readFileSync("Dockerfile", "utf8")).toContain(`/opt/weir/bin/scheduler.js /usr/local/bin/${program}`);
  expect(args).toContain("--host=0.0.0.0");
  const places = { "0.0.0.0": "127.0.0.1", 8080: await freePort(), 4317: await freePort(), "/tmp": scratchDirectory() };
  const here = (text) => String(text).replace(/0\.0\.0\.0|\b(8080|4317)\b|^\/tmp/g, (place) => places[place]);
  const WEIR_DATA_DIR = here(environment.WEIR_DATA_DIR);
  const worker = startScheduler(args.map(here), { ...environment, WEIR_DATA_DIR });
  await worker.logged(/Serving on/);
  expect(worker.stderr).toContain(here("gRPC on 0.0.0.0:4317"));
  const call = (path, body = undefined, method = "POST") =>
    send(here("http://127.0.0.1:8080") + path, { method, body, headers: { authorization: `Bearer ${TOKEN}` } });
  return Object.assign(worker, { here, call });
}

const pushedInto = (clickhouse, database) =>
  JSON.stringify({ name: "events", sources: [{ name: "events", http: {} }], destination: { clickhouse, database } });

const COMPOSE_CONFIG = ["--file=deploy/compose.yaml", "--env-file=/dev/null", "config", "--format=json"];
const COMPOSE_SECRETS = {
  POSTGRES_PASSWORD: "p",
  CLICKHOUSE_PASSWORD: "c",
  WEIR_API_TOKEN: TOKEN,
  WEIR_SECRET_KEY: "k",
};

test("Compose has no secret of its own, publishes only on loopback, and runs nothing as root", async (context) => {
  const compose = toolOf(context, "docker-compose", "docker-compose");
  for (const name of Object.keys(COMPOSE_SECRETS))
    await expect(compose(COMPOSE_CONFIG, { ...COMPOSE_SECRETS, [name]: "" })).rejects.toThrow(name);
  const { services } = JSON.parse(await compose(COMPOSE_CONFIG, COMPOSE_SECRETS));
  expect(Object.keys(services)).toEqual(["clickhouse", "kafka", "postgres", "weir"]);
  const [, imageUser] = /^USER (.*)$/m.exec(readFileSync("Dockerfile", "utf8"));
  for (const { ports = [], build, user = build && imageUser } of Object.values(services)) {
    expect(ports.filter(({ host_ip }) => host_ip !== "127.0.0.1")).toEqual([]);
    expect(user).not.toMatch(/^(root|0)\b/);
  }
});

test("Compose's worker loads events, takes the example, and is healthy while it has its store", async (context) => {
  const compose = toolOf(context, "docker-compose", "docker-compose");
  const postgres = await ownPostgres(context);
  const connection = inject("connection");
  const secrets = { ...COMPOSE_SECRETS, CLICKHOUSE_PASSWORD: connection.password };
  const { weir } = JSON.parse(await compose(COMPOSE_CONFIG, secrets)).services;
  const worker = await startContainer([...weir.entrypoint, ...weir.command], {
    ...weir.environment,
    DATABASE_URL: weir.environment.DATABASE_URL.replace("postgres:5432/weir", postgres.url.split("@")[1]),
  });
  const [, program, ...args] = weir.healthcheck.test;
  const checkHealth = () => promisify(execFile)(program, args.map(worker.here));
  await checkHealth();

  const { database, rows } = destination();
  // biome-ignore lint/suspicious/noTemplateCurlyInString: a pipeline's reference
  const pipeline = pushedInto({ ...connection, password: "${CLICKHOUSE_PASSWORD}" }, database);
  expect(await worker.call("/api/v1/pipelines/events", pipeline, "PUT")).toMatchObject({ status: 200 });
  await until(async () => expect(await worker.call("/ingest/events", '{"id":1}')).toMatchObject({ status: 200 }));
  await until(async () => expect(await rows("toString(id)")).toEqual([["1"]]));

  const example = readFileSync("deploy/orders.yaml", "utf8").replace(
    /kafka(?=:\d)|(?<=host: )clickhouse/g,
    "127.0.0.1",
  );
  const closed = example.replace(/19092|8123/g, await freePort());
  expect(await worker.call("/api/v1/pipelines/orders?paused=true", closed, "PUT")).toMatchObject({ status: 200 });

  await postgres.kill();
  await expect(checkHealth()).rejects.toMatchObject({ code: 1 });
});

const CHART_VALUES = ["--set=image.repository=example/weir", "--set=secretName=ours"];

async function render(helm, ...values) {
  const manifests = parseAllDocuments(await helm(["template", "weir", "deploy/chart", ...CHART_VALUES, ...values]));
  return Object.fromEntries(manifests.map((manifest) => [manifest.get("kind"), manifest.toJS().spec]));
}

test("the chart passes lint, needs an image and a secret, and takes its values", async (context) => {
  const helm = toolOf(context, "helm", "kubernetes-helm");
  await helm(["lint", "--strict", "deploy/chart", ...CHART_VALUES]);
  await expect(render(helm, "--set=secretName=")).rejects.toThrow("Set secretName");
  await expect(render(helm, "--set=image.repository=")).rejects.toThrow("Set image.repository");
  const values = "replicas=5,resources.limits.memory=3Gi,args={--max-runs=2},env[0].name=A,env[0].value=b";
  const { Deployment, Service } = await render(helm, `--set=${values}`);
  const { metadata, spec } = Deployment.template;
  expect(Deployment).toMatchObject({ replicas: 5, selector: { matchLabels: metadata.labels } });
  expect(Service).toMatchObject({ type: "ClusterIP", selector: metadata.labels });
  expect(spec.securityContext.runAsNonRoot).toBe(true);
  expect(spec.containers[0]).toMatchObject({
    image: `example/weir:${version}`,
    args: expect.arrayContaining(["--max-runs=2"]),
    env: expect.arrayContaining([{ name: "A", value: "b" }]),
    ports: Service.ports.map(({ targetPort }) => ({ name: targetPort })),
    resources: { limits: { memory: "3Gi" } },
    securityContext: { readOnlyRootFilesystem: true },
  });
});

test("the chart's pods stay live while a pipeline or the store is down, and stop cleanly", async (context) => {
  const { Deployment } = await render(toolOf(context, "helm", "kubernetes-helm"));
  const postgres = await ownPostgres(context);
  const [{ command, args, env, ports, startupProbe, livenessProbe, readinessProbe }] =
    Deployment.template.spec.containers;
  const secret = { DATABASE_URL: postgres.url, WEIR_API_TOKEN: TOKEN, WEIR_SECRET_KEY: "k" };
  const environment = Object.fromEntries(
    env.map(({ name, value, valueFrom }) => [name, value ?? secret[valueFrom.secretKeyRef.key]]),
  );
  const startPod = () => startContainer([...command, ...args], environment);
  const pods = await Promise.all(Array.from({ length: Deployment.replicas }, startPod));
  /** The kubelet has no token, and names the pod by its address. */
  async function probe(pod, { httpGet }) {
    const { containerPort } = ports.find(({ name }) => name === httpGet.port);
    const url = pod.here(`http://127.0.0.1:${containerPort}${httpGet.path}`);
    return (await send(url, { headers: { host: `192.0.2.7:${containerPort}` } })).status;
  }
  async function expectProbes(...statuses) {
    for (const pod of pods)
      expect(await Promise.all([startupProbe, livenessProbe, readinessProbe].map((kind) => probe(pod, kind)))).toEqual(
        statuses,
      );
  }
  await expectProbes(200, 200, 200);

  const absent = { host: "127.0.0.1", port: await freePort(), password: "sealed" };
  await pods[0].call("/api/v1/pipelines/events", pushedInto(absent, "default"), "PUT");
  await until(async () => expect(await pods[1].call("/ingest/events", '{"id":1}')).toMatchObject({ status: 200 }));
  await until(() => expect(pods.map(({ stderr }) => stderr).join()).toMatch(/ECONNREFUSED|[Nn]othing listens/));
  await expectProbes(200, 200, 200);

  await postgres.kill();
  await expectProbes(200, 200, 503);
  await postgres.restart();
  await until(() => expectProbes(200, 200, 200));
  for (const pod of pods) expect((await pod.kill("SIGTERM")).code, pod.stderr).toBe(0);
});
