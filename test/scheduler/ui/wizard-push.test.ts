import { expect, test } from "vitest";
import { exportTo, logsOf, servePush } from "../../support/push.ts";
import { pipelineFrom } from "../../support/scheduler.ts";
import { openWizard } from "./wizard-page.ts";

test("pushed events are loaded at the address that the wizard shows", async (context) => {
  const pipeline = await pipelineFrom(context, () => ({}));
  const server = await servePush(pipeline, []);
  const wizard = await openWizard(context, server);
  async function finish(name) {
    await wizard.next("Check the fields");
    await wizard.skipStages();
    await wizard.connectClickHouse(pipeline.database);
    await wizard.next("Review and deploy");
    await wizard.deploy(name);
  }

  await wizard.pick("HTTP");
  await wizard.control("Pipeline name").fill("clicks");
  await wizard.sees(`${server.url}/ingest/clicks`);
  await wizard.looksRight();
  await wizard.next("Show an event", "Connect");
  await wizard.control("Sample event").fill('{"id": 1, "page": "sample"}');
  await finish("clicks");
  await server.post('[{"id":2,"page":"home"},{"id":2,"page":"again"}]', {}, "/ingest/clicks");
  await pipeline.hasRows("toInt32(id), page", [[2, "home"]]);

  await wizard.page.goto(`${server.url}/#/new`);
  await wizard.pick("OpenTelemetry");
  await wizard.control("Signal").selectOption("logs");
  await wizard.sees(`${server.url}/ingest/otel_logs`);
  await wizard.next("See what a record looks like", "Connect");
  await wizard.sees("Order placed", wizard.preview);
  await finish("otel_logs");
  const logs = await logsOf({}, (logger) => logger.emit({ body: "real" }));
  expect(await exportTo(server, "logs", "proto", [...logs, ...logs], { path: "/ingest/otel_logs" })).toBeUndefined();
  await pipeline.hasRows("body", [["real"]], "otel_logs");
});
