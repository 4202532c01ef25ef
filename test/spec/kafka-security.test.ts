import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse as parseYaml } from "yaml";
import { kafkaSchema } from "../../spec/kafka.ts";
import { parse } from "../../spec/parse.ts";

test("the configs in the docs are valid", () => {
  const page = readFileSync(new URL("../../docs/kafka-security.md", import.meta.url), "utf8");
  const configs = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => parseYaml(text).kafka);
  expect(configs.map((config) => parse(kafkaSchema, config, "source").sasl.mechanism)).toEqual([
    "gssapi",
    "plain",
    "oauthbearer",
    "scram-sha-512",
    "scram-sha-256",
  ]);
});

const client = { mechanism: "oauthbearer", token_url: "https://localhost/t", client_id: "a", client_secret: "b" };

test.each([
  [{ mechanism: "aws" }, /sasl\.mechanism: must name a mechanism: plain, .*gssapi/],
  ["plain", /sasl: must name a mechanism/],
  [{ mechanism: "PLAIN", username: "a" }, /sasl\.password: is required/],
  [{ ...client, client_secret: undefined }, /sasl\.client_secret: is required/],
  [{ ...client, token: "t" }, /sasl\.token_url: cannot go with a fixed token/],
  [{ ...client, token_url: "https://a:b@localhost/t" }, /sasl\.token_url: must have no user/],
  [{ ...client, token_url: "file:///t" }, /sasl\.token_url: must be an http/],
  [{ ...client, extensions: { extension_pool: "a" } }, /extension_pool: .*only letters/],
  [{ mechanism: "oauthbearer", token: "Bearer t" }, /sasl\.token: must be the token alone/],
  [{ mechanism: "gssapi", keytab: "/etc/weir.keytab" }, /sasl\.keytab: must be the base64/],
  [{ mechanism: "gssapi", keytab: "BQIA", keytab_file: "/a" }, /sasl\.keytab_file: cannot go with keytab/],
  [{ mechanism: "gssapi", krb5_conf: "/etc/krb5.conf" }, /sasl\.krb5_conf: must be the text/],
])("%j is refused", (sasl, fault) => {
  expect(() => parse(kafkaSchema, { brokers: "localhost:9092", topic: "orders", sasl }, "source")).toThrow(fault);
});
