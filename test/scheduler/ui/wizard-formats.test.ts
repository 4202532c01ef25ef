import { expect, test } from "vitest";
import { makeRegistry, record } from "../../support/registry.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";
import { openWizard } from "./wizard-page.ts";

test("an Avro topic is loaded through its registry, with the schema's types", async (context) => {
  const registry = await makeRegistry({ login: "app:secret" });
  const { topic, serve, database, hasRows, types } = await kafkaPipeline(context);
  const message = registry.avro(
    record("Order", { id: "int", price: { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 } }),
  );
  await topic.send([message({ id: 1, price: Buffer.of(1, 1) })]);
  const wizard = await openWizard(context, await serve());
  const { control, next, sees, preview } = wizard;
  await control("Brokers").fill(topic.broker);
  await next("Choose what to read", "Connect");
  await control("Topic").selectOption(topic.name);
  await control("Format").selectOption("registry");
  await control("Registry URL").fill(registry.url);
  await control("Registry username").fill("app");
  await control("Registry password").fill("secret");
  await sees("2.57", preview);
  await wizard.looksRight();
  await next("Check the fields");
  await expect.poll(() => control("Type of price").textContent()).toContain("Decimal(9, 2) (detected)");
  await wizard.skipStages();
  await wizard.connectClickHouse(database);
  await next("Review and deploy");
  await control("Pipeline name").fill("mine");
  await wizard.deploy("mine");
  await hasRows("id, toString(price)", [[1, "2.57"]], topic.name);
  expect((await types(topic.name)).price).toBe("Nullable(Decimal(9, 2))");
});
