import { expect, test } from "vitest";
import { joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";
import { postgresPipeline } from "../sources/postgres-pipeline.ts";
import { openWizard } from "./wizard-page.ts";

async function wizardAtFields(context, server, topic) {
  const wizard = await openWizard(context, server);
  await wizard.control("Brokers").fill(topic.broker);
  await wizard.press("Connect");
  await wizard.control("Topic").selectOption(topic.name);
  await wizard.next("Check the fields");
  return wizard;
}

test("a condition suits a list, an object, and a field that has only been null", async (context) => {
  const { topic, serve } = await kafkaPipeline(context);
  await topic.send([
    { tags: ["a", "b"], sizes: [1, 2], user: { name: "x" }, discount: null },
    { tags: ["ab"], sizes: [12], discount: null },
    { sizes: [1] },
  ]);
  const { control, next, sees, preview } = await wizardAtFields(context, await serve(), topic);
  await control("Type of discount").selectOption("Int64");
  await next("Drop duplicates");
  await next("Keep only some records");
  await control("Field").selectOption("tags");
  await control("Value").fill("a");
  await sees("1 of 3 records kept", preview);
  await control("Field").selectOption("sizes");
  await control("Value").fill("1");
  await sees("2 of 3 records kept", preview);
  await control("Field").selectOption("user");
  await sees("1 of 3 records kept", preview);
  await control("Field").selectOption("discount");
  await control("Comparison").selectOption("==");
  await control("Value").fill("5");
  await sees("discount == 5");
});

test("another topic gets its own guess at a key, and a chosen key that it lacks is pointed out", async (context) => {
  const { left, right, serve } = await joinPipeline(context);
  await left.send([{ id: 1, sku: "a" }]);
  await right.send([{ event_id: 1, id: 7 }]);
  const { page, control, press, next, sees } = await wizardAtFields(context, await serve(), left);
  const key = () => page.locator(".key-fields label:has(:checked)").allTextContents();
  async function changeTo({ name }) {
    await press("Topic");
    await control("Topic").selectOption(name);
    await expect.poll(() => page.getByRole("button", { name: "Dedup" }).isDisabled()).toBe(true);
    await next("Check the fields");
    await next("Drop duplicates");
  }
  await next("Drop duplicates");
  await expect.poll(key).toEqual(["id"]);
  await changeTo(right);
  await expect.poll(key).toEqual(["event_id"]);
  await control("id").check();
  await changeTo(left);
  await sees("No sample record has event_id.");
});

test("a removed right field stays removed under a prefix, and a new name may begin with its name", async (context) => {
  const { left, right, serve } = await joinPipeline(context);
  await right.send([{ id: 1, pin: "1234", city: "Oslo" }]);
  await left.send([{ id: 1, total: 5 }]);
  const { control, press, next, pick, group, sees, preview } = await openWizard(context, await serve());
  await pick("Kafka join");
  await control("Brokers").fill(left.broker);
  await press("Connect");
  await control("Topic", group("Left side")).selectOption(left.name);
  await control("Topic", group("Right side")).selectOption(right.name);
  await next("Check the fields");
  await press("Remove pin");
  await next("Join the topics");
  for (const side of ["Left side", "Right side"]) await control("id", group(side)).first().check();
  await control("Prefix for right fields").pressSequentially("u_");
  await next("Keep only some records");
  await next("Reshape the records", "Skip");
  await preview.locator("del", { hasText: "u_pin" }).waitFor();
  await control("Rename total to").pressSequentially("u_pins");
  await sees("u_pins 5", preview);
});

test("a field that a saved pipeline selects is still selected under a new name", async (context) => {
  const { topic, serve, file } = await kafkaPipeline(context);
  await topic.send([{ id: 1, total: 5, note: "x" }]);
  const server = await serve(file({ pipeline: { schedule: "manual", transform: { select: ["id", "total"] } } }));
  const { control, next, sees, preview } = await openWizard(context, server, "pipelines/events/wizard");
  await next("Reshape the records", "Transform");
  await control("Rename total to").pressSequentially("id_sum");
  await sees("id_sum 5", preview);
  await next("Where should the rows go?", "Clear and skip");
  await sees(/^total "?5/, preview);
});

test("a column of nulls is not said to be text, and a filter over several tables is warned of", async (context) => {
  const { serve, file } = await postgresPipeline(
    context,
    "create table items (price int); insert into items values (null); create table other (id int)",
  );
  const server = await serve(file({ pipeline: { schedule: "manual" } }));
  const { control, next, sees } = await openWizard(context, server, "pipelines/events/wizard");
  await next("Check the fields", "Fields");
  expect(await control("Type of price").locator(":checked").textContent()).toBe("Automatic");
  await next("Keep only some records", "Filter");
  await sees("The filter applies to every table");
});
