import { expect, inject, test } from "vitest";
import { expectUsable, openPage } from "../../support/browser.ts";
import { scratchFile, until } from "../../support/connector.ts";
import { filePipeline, kafkaPipeline } from "../../support/scheduler.ts";
import { step, v3File } from "../import/files.ts";

const button = (within, name) => within.getByRole("button", { name, exact: true });
const press = (within, name) => button(within, name).click();
const follow = (page, name) => page.getByRole("link", { name }).first().click();
const shows = (page, text) => page.getByText(text).first().waitFor();

test("a stream's counts show at each stage, and its dead letters can be read, discarded and replayed", async (context) => {
  const { topic, ...pipeline } = await kafkaPipeline(context, {
    source: { fields: { amount: "int" }, filter: "id > 0", dedup: { key: ["id"], window: "1h" } },
  });
  const markup = '{"id":9007199254740993,"amount":"<img src=x><b>ten</b>"}';
  const broken = Array.from({ length: 27 }, (_, index) => `not JSON ${index}`);
  await topic.send([{ id: 1, amount: 5 }, { id: 1, amount: 5 }, { id: 0 }, markup, ...broken]);
  const page = await openPage(context, (await pipeline.serve(pipeline.file())).url);
  await follow(page, "events");
  await expect.poll(() => page.title()).toBe("Pipeline events · Weir");
  expect(await page.locator("h1:focus").textContent()).toBe("events");
  await until(async () =>
    expect(await page.getByRole("list", { name: "Flow of records" }).textContent()).toMatch(
      /31 read.*30 passed onDropped1.*29 passed onDuplicates1.*1 writtenDead letters28/,
    ),
  );
  await page
    .getByRole("img", { name: /^Rate over time/ })
    .locator("canvas")
    .waitFor();
  await expectUsable(page);

  await follow(page, "Dead letters");
  await shows(page, markup);
  expect(await page.locator("main img, main b").count()).toBe(0);
  await expectUsable(page);
  await press(page, "Next");
  await shows(page, "not JSON 26");
  await page.getByLabel("Select this page").check();
  await press(page, "Discard 3 selected");
  await expectUsable(page);
  await press(page.getByRole("dialog"), "Cancel");
  expect(await pipeline.deadLetters()).toHaveLength(28);
  await press(page, "Discard 3 selected");
  await press(page.getByRole("dialog"), "Discard");
  await shows(page, markup);
  expect(await pipeline.deadLetters()).toHaveLength(25);

  await follow(page, "Definition");
  const editor = page.getByLabel("Pipeline YAML");
  const yaml = await editor.inputValue();
  expect(yaml).not.toContain(inject("connection").password);
  await editor.fill(yaml.replace("amount: int", "amount: string"));
  await follow(page, "Runs");
  await follow(page, "Definition");
  await shows(page, "Version 1, with unsaved edits");
  await press(page, "Save");
  await shows(page, "Saved as version 2.");
  await follow(page, "Dead letters");
  await page
    .getByRole("button", { name: /^Replay dead letter/ })
    .first()
    .click();
  await shows(page, "1 read, 1 written");
  await pipeline.hasRows("id, amount", [
    ["1", "5"],
    ["9007199254740993", "<img src=x><b>ten</b>"],
  ]);
  await press(page, "Discard all");
  await press(page.getByRole("dialog"), "Discard");
  await shows(page, "No dead letters");
  expect(await pipeline.deadLetters()).toEqual([]);
});

test("a pipeline that needs attention comes first, and can be approved, paused, reset and deleted", async (context) => {
  const pipeline = await filePipeline(context, {
    pipeline: { schedule: "manual", on_schema_change: { new_field: "pause" } },
  });
  const stateNow = async () => (await pipeline.ask("list")).find(({ name }) => name === "events")?.state;
  pipeline.write("1.jsonl", '{"id":1}\n');
  const { url } = await pipeline.serve(pipeline.file(), pipeline.file({ pipeline: { name: "archive" } }));
  const page = await openPage(context, `${url}#/pipelines/events`);
  await press(page, "Sync now");
  await shows(page, "The sync is done: 1 read, 1 written.");
  await page.reload();
  await page.getByRole("figure").first().waitFor();
  expect(await page.getByRole("figure").getByRole("heading").allTextContents()).toEqual(["Rate"]);
  expect(await page.getByText("No records in this time").count()).toBe(0);
  pipeline.write("2.jsonl", '{"id":2,"colour":"red"}\n');
  await press(page, "Sync now");
  await shows(page, "Paused until you approve");

  await follow(page, "Pipelines");
  const names = () => page.getByRole("rowheader").getByRole("link").allTextContents();
  await shows(page, /waits for approval.*colour/);
  expect(await names()).toEqual(["events", "archive"]);
  await expectUsable(page);
  await page.getByRole("searchbox").fill("ARCH");
  await expect.poll(names).toEqual(["archive"]);
  await page.getByRole("searchbox").clear();
  await press(page, "1 Need attention");
  await expect.poll(names).toEqual(["events"]);

  await follow(page, "events");
  await follow(page, "Review the change");
  await shows(page, /ADD COLUMN.*colour/);
  await expectUsable(page);
  await press(page, "Approve and resume");
  await press(page, "Sync now");
  await pipeline.hasRows("id, colour", [
    ["1", null],
    ["2", "red"],
  ]);
  await follow(page, "Runs");
  await shows(page, "Succeeded");
  await expectUsable(page);

  await press(page, "Pause");
  await button(page, "Resume").waitFor();
  expect(await stateNow()).toBe("paused");
  await press(page, "Resume");
  await button(page, "Pause").waitFor();
  await follow(page, "Manage");
  await press(page, "Seek…");
  await page.getByLabel("Move to").fill("yesterday");
  await press(page, "Seek");
  await shows(page.getByRole("dialog").getByRole("alert"), "must be earliest");
  await page.keyboard.press("Escape");
  await press(page, "Reset…");
  await page.getByLabel("Also empty its tables").check();
  await press(page, "Reset");
  await pipeline.hasRows("id", []);
  await press(page, "Delete…");
  await press(page, "Delete");
  await expect.poll(names, { timeout: 20_000 }).toEqual(["archive"]);
  expect(await stateNow()).toBeUndefined();
  await page.goBack();
  await shows(page, "There is no pipeline named events.");
});

test("with the token, a GlassFlow file is imported and deployed, and an outage shows", async (context) => {
  const { topic, database, ...pipeline } = await kafkaPipeline(context);
  const token = "a-token-that-is-long-enough-to-serve";
  pipeline.environment.WEIR_API_TOKEN = token;
  const server = await pipeline.serve();
  const page = await openPage(context, server.url);
  await page.getByLabel("API token").fill("wrong");
  await press(page, "Sign in");
  await shows(page, "That is not the server's token.");
  await expectUsable(page);
  await page.getByLabel("API token").fill(token);
  await page.keyboard.press("Enter");
  await shows(page, "Make your first pipeline");
  await expectUsable(page);

  await follow(page, "Import from GlassFlow");
  await page.getByLabel("GlassFlow file").fill("{}");
  await shows(page, "This file cannot be imported");
  const { host, port, username, password } = inject("connection");
  const file = v3File({
    kafka: { brokers: [topic.broker] },
    source: { topic: topic.name },
    server: { host, http_port: String(port), database, username, password },
    transforms: [step("dedup", { key: "id", time_window: "1h" })],
  });
  await topic.send([{ id: "a" }, { id: "a" }, { id: "b" }]);
  await page.locator("input[type=file]").setInputFiles(scratchFile(file));
  await shows(page, 'Tick "Resume where GlassFlow stopped" to start from');
  const editor = page.getByLabel("Pipeline YAML");
  const resume = page.getByRole("checkbox", { name: "Resume where" });
  expect(await editor.inputValue()).not.toContain("--resume");
  await editor.fill("name: mine");
  await follow(page, "Pipelines");
  await shows(page, "Make your first pipeline");
  await page.goBack();
  expect(await editor.inputValue()).toBe("name: mine");
  expect(await resume.isDisabled()).toBe(true);
  await press(page, "Discard edits");
  await expect.poll(() => resume.isDisabled()).toBe(false);
  await press(page, "Check");
  await shows(page, "The check passed");
  await expectUsable(page);
  await press(page, "Deploy");
  await pipeline.hasRows("id", [["a"], ["b"]]);
  await shows(page, "2 written");

  await server.kill();
  await shows(page, /Weir does not answer\. What you see is from/);
  expect(await page.locator("h1").textContent()).toBe("site-visits");
  await shows(page, "2 written");
  await expectUsable(page);
});
