import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import Ajv from "ajv/dist/2020.js";
import { expect } from "vitest";

/** Unlike `fetch`, it sends the Host and Origin that it is given. */
export async function send(url, { method = "GET", headers = {}, body = undefined } = {}) {
  const [reply] = await once(request(url, { method, headers, agent: false }).end(body), "response");
  return { status: reply.statusCode, headers: reply.headers, text: await text(reply) };
}

export const documentIn = (path) => JSON.parse(readFileSync(path, "utf8"));

/** Calls a `serve`, and holds each answer to the server's own OpenAPI document. */
export async function apiOf({ url }, token = undefined) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const openApi = JSON.parse((await send(`${url}/api/v1/openapi.json`, { headers })).text);
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const said = [];
  async function attempt(address, body = undefined) {
    const [method, path] = address.split(" ");
    const sent = typeof body === "string" ? body : JSON.stringify(body);
    const { status, text } = await send(`${url}/api/v1${path}`, { method, headers, body: sent });
    said.push(text);
    const route = openApi.paths[path.split("?")[0].replace(/^\/pipelines\/[^/]+/, "/pipelines/{name}")];
    const { schema } = route?.[method.toLowerCase()].responses[status]?.content["application/json"] ?? {};
    const answer = JSON.parse(text);
    expect(ajv.validate(schema ?? openApi.components.schemas.Failure, answer), ajv.errorsText() + text).toBe(true);
    return { status, answer };
  }
  return {
    openApi,
    /** Every answer so far. */
    said,
    async call(address, body = undefined) {
      const { status, answer } = await attempt(address, body);
      expect(status, JSON.stringify(answer)).toBeLessThan(300);
      return answer;
    },
    /** Returns the status, and then the fields at fault. */
    async refusal(address, body = undefined) {
      const { status, answer } = await attempt(address, body);
      return [status, ...(answer.error?.fields.map(({ field }) => field) ?? [])];
    },
    async everyPage(path, limit) {
      const items = [];
      for (let next = ""; next !== null; ) {
        const page = await this.call(`GET ${path}?limit=${limit}${next && `&after=${next}`}`);
        expect(page.items.length).toBeLessThanOrEqual(limit);
        items.push(...page.items);
        ({ next } = page);
      }
      return items;
    },
  };
}
