import { once } from "node:events";
import { createServer } from "node:net";
import { expect, inject, onTestFinished, test } from "vitest";
import { apiOf } from "../../support/api.ts";
import { until } from "../../support/connector.ts";
import { joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";
import { openWizard } from "./wizard-page.ts";

async function addressOfNoBroker() {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

const order = (id, amount, country, status = "paid") =>
  `{"id":${id},"amount":${amount},"status":"${status}","email":"U${id}@Example.com","note":"<b>x</b>","ship":{"country":"${country}"}}`;
const LONG_ID = "9007199254740993";

test("a topic is deduplicated, filtered and reshaped", async (context) => {
  const { topic, serve, database, hasRows, types } = await kafkaPipeline(context);
  await topic.send([
    order(1, 10, "de"),
    order(1, 10, "de"),
    order(LONG_ID, 20, "fr"),
    order(3, 0, "de"),
    order(4, 40, "us"),
    order(5, 50, "de", "test"),
    order(6, 60, "fr"),
  ]);
  const wizard = await openWizard(context, await serve());
  const { page, control, press, sees, isAt, next, preview, faultOf, looksRight } = wizard;
  await isAt("Where is your data?");
  await looksRight();
  await page.keyboard.type("no-port");
  await page.keyboard.press("Enter");
  expect(await faultOf("Brokers")).toContain("host:port");
  await control("Brokers").fill(await addressOfNoBroker());
  await press("Connect");
  await page.locator("[role=alert], [aria-invalid=true]").first().waitFor();
  await looksRight();
  await control("Brokers").fill(topic.broker);
  await page.keyboard.press("Enter");

  await control("Topic").selectOption(topic.name);
  await sees(`id ${LONG_ID}`, preview);
  await sees("<b>x</b>", preview);
  await looksRight();
  await page.keyboard.press("Enter");

  await control("Type of amount").selectOption("Float64");
  await press("Remove note");
  await control("Add a field that the sample lacks").fill("coupon");
  await page.keyboard.press("Enter");
  await control("Type of coupon").waitFor();
  await looksRight();
  await page.keyboard.press("Enter");

  await sees("Dropped: a duplicate", preview);
  expect(await control("id").isChecked()).toBe(true);
  await looksRight();
  await control("Dedup window").fill("soon");
  await press("Continue");
  expect(await faultOf("Dedup window")).toContain("length of time");
  await control("Dedup window").fill("2h");
  await next("Keep only some records");

  async function addRule(field, comparison, value) {
    await control("Field").last().selectOption(field);
    await control("Comparison").last().selectOption({ label: comparison });
    await control("Value").last().fill(value);
  }
  await addRule("amount", "is more than", "0");
  await press("Add a group");
  await control("The opposite (NOT)").last().check();
  await addRule("status", "is", "test");
  await press("Add a condition", wizard.group("Group"));
  await addRule("ship.country", "is one of", "us, ca");
  const filter = 'amount != nil and amount > 0 and not (status == "test" or ship?.country in ["us", "ca"])';
  await sees(filter);
  await sees("4 of 7 records kept", preview);
  await looksRight();
  await next("Reshape the records");

  await control("Rename status to").fill("state");
  await control("Compute a field").fill("email");
  await press("Add");
  await control("Expression for email").fill("lowr(email)");
  expect(await faultOf("Expression for email")).toContain("lower");
  await looksRight();
  await control("Expression for email").fill("lower(email)");
  await preview.locator("ins", { hasText: "u1@example.com" }).waitFor();
  await looksRight();
  await next("Where should the rows go?");

  await control("Host").fill("half-typed");
  await page.getByRole("navigation", { name: "Steps" }).getByRole("button", { name: "Filter" }).click();
  await page.evaluate(() => (location.hash = "#/"));
  await control("Field").first().waitFor({ state: "detached" });
  await page.goBack();
  await sees(filter);
  expect(await control("Value").count()).toBe(3);
  await press("ClickHouse");
  expect(await control("Host").inputValue()).toBe("half-typed");
  await wizard.connectClickHouse(database);
  await control("Order by").fill("state, id");
  await sees("Rows 3", preview);
  await looksRight();
  await next("Review and deploy");

  await sees("window: 2h", preview);
  expect(await preview.textContent()).not.toContain(inject("connection").password);
  await wizard.pick("ClickHouse DDL");
  await sees("ORDER BY (`state`, `id`)", preview);
  await looksRight();
  await control("Replicas").fill("65");
  expect(await faultOf("Replicas")).toContain("64");
  await control("Replicas").fill("2");
  await wizard.deploy(topic.name);
  const rows = [1, 6, LONG_ID].map((id) => [String(id), "paid", `u${id}@example.com`]);
  await hasRows("id, state, email", rows, topic.name);
  const made = await types(topic.name);
  expect(made).toMatchObject({ amount: "Nullable(Float64)", coupon: "Nullable(String)" });
  expect(made).not.toHaveProperty("note");
});

test("two topics are joined into a table that exists", async (context) => {
  const { left, right, serve, give, database, hasRows } = await joinPipeline(context);
  await give(
    "(OrderId UInt32, user_id UInt32, customer String, tier String DEFAULT 'none') ENGINE MergeTree ORDER BY ()",
  );
  await right.send([1, 2].map((id) => ({ id, name: `user ${id}` })));
  await left.send([1, 2, 3].map((id) => ({ order_id: id * 10, user_id: id })));
  const wizard = await openWizard(context, await serve());
  const { control, press, sees, next, pick, group, preview, looksRight } = wizard;
  await pick("Kafka join");
  await control("Brokers").fill(left.broker);
  await press("Connect");
  await control("Topic", group("Left side")).selectOption(left.name);
  await control("Topic", group("Right side")).selectOption(right.name);
  await next("Check the fields");
  await next("Join the topics");
  await press("Continue");
  await sees("Choose the field that the two sides are matched by.");
  await control("user_id", group("Left side")).first().check();
  await control("id", group("Right side")).first().check();
  await preview.locator("ins", { hasText: "user 2" }).waitFor();
  await sees("No match in the sample", preview);
  await looksRight();
  await next("Keep only some records");
  await next("Reshape the records", "Skip");
  await next("Where should the rows go?", "Skip");
  await wizard.connectClickHouse(database);
  await pick("An existing table");
  await wizard.page.getByRole("combobox", { name: "Table" }).selectOption("events");
  expect(await control("Field for OrderId").locator(":checked").textContent()).toBe("order_id (matched)");
  await control("Field for customer").selectOption("name");
  await sees('customer "user 1"', preview);
  await looksRight();
  await next("Review and deploy");
  await wizard.deploy(left.name);
  await hasRows("OrderId, customer, tier", [
    [10, "user 1", "none"],
    [20, "user 2", "none"],
  ]);
});

test("an empty topic takes a pasted event, which is not loaded", async (context) => {
  const { topic, serve, database, hasRows } = await kafkaPipeline(context);
  const wizard = await openWizard(context, await serve());
  const { control, press, sees, next, preview, faultOf } = wizard;
  await control("Brokers").fill(topic.broker);
  await press("Connect");
  await control("Topic").selectOption(topic.name);
  await press("Continue");
  expect(await faultOf("Sample event")).toContain("Paste an event");
  await wizard.looksRight();
  await control("Sample event").fill('{ "event_id": "pasted",\n  "n": 1 }');
  await sees('event_id "pasted"', preview);
  await next("Check the fields");
  await wizard.skipStages();
  await wizard.connectClickHouse(database);
  await next("Review and deploy");
  await wizard.deploy(topic.name);
  await topic.send(["a", "a", "b"].map((event_id) => ({ event_id, n: 1 })));
  await hasRows("event_id", [["a"], ["b"]], topic.name);
});

test("an edit keeps the password, and the keys that the wizard does not know", async (context) => {
  const { topic, serve, file, hasRows } = await kafkaPipeline(context);
  await topic.send([{ id: 1 }]);
  const server = await serve(file({ source: { filter: "id % 2 == 1" }, pipeline: { retries: 7 } }));
  await hasRows("id", [["1"]]);
  const wizard = await openWizard(context, server, "pipelines/events/wizard");
  const { control, next } = wizard;
  await next("Keep only some records", "Filter");
  expect(await control("Keep a record if").inputValue()).toBe("id % 2 == 1");
  await control("Keep a record if").fill("id % 2 = 0");
  expect(await wizard.faultOf("Keep a record if")).toContain("==");
  await wizard.looksRight();
  await control("Keep a record if").fill("id % 2 == 0");
  await next("Where should the rows go?", "ClickHouse");
  expect(await control("Password").inputValue()).toBe("[hidden]");
  await next("Review and save");
  await wizard.deploy("events", "Save");
  const api = await apiOf(server);
  expect(await api.call("GET /pipelines/events/definition")).toMatchObject({ version: 2, pipeline: { retries: 7 } });
  await until(async () => expect((await api.call("GET /pipelines/events/runs")).items.length).toBeGreaterThan(1));
  await topic.send([{ id: 2 }]);
  await hasRows("id", [["1"], ["2"]]);
});
