import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { z } from "zod";
import { chapterOf, referencePage } from "../../tools/reference/page.ts";

const page = readFileSync("docs/reference.md", "utf8");

test("docs/reference.md is what `npm run reference` makes of the schemas", () => expect(page).toBe(referencePage()));

test("a key with no description is refused, however deep it lies", () => {
  const entry = z.union([z.string(), z.object({ bare: z.string().optional() })]);
  const schema = z.object({ entries: z.array(entry).default([]).describe("Some entries.") });
  expect(() => chapterOf("Title", schema)).toThrow("entries[].bare has no description.");
});

test("each link into the reference meets one heading", () => {
  const anchors = [...page.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w ]/g, "")
      .replaceAll(" ", "-"),
  );
  const pages = readdirSync("docs").filter((name) => name.endsWith(".md"));
  const manual = pages.map((name) => readFileSync(`docs/${name}`, "utf8")).join();
  const links = [...page.matchAll(/\]\(#(.*?)\)/g), ...manual.matchAll(/reference\.md#(.*?)\)/g)];
  expect(links.map(([, link]) => link).filter((link) => !anchors.includes(link))).toEqual([]);
  expect(anchors).toEqual([...new Set(anchors)]);
});
