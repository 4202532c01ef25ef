import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FUNCTIONS, METHODS } from "../../../dist/scheduler/expressions/functions/catalog.js";
import { written } from "./evaluate.ts";

const page = readFileSync(new URL("../../../docs/expressions.md", import.meta.url), "utf8");
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\n\`\`\``, "gs"))].map(([, body]) => body);
const examples = blocks("js").flatMap((block) => block.split("\n").map((line) => line.split(/ +\/\/ /)));

test.each(examples)("%s gives %s", (text, result) => {
  expect(written(text, blocks("json")[0])).toBe(result);
});

test("the page names every function and method", () => {
  expect([...FUNCTIONS.keys(), ...METHODS.keys()].filter((name) => !page.includes(`\`${name}(`))).toEqual([]);
});
