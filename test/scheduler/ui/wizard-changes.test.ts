import { expect, test } from "vitest";
import { joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";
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
