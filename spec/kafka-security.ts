import { z } from "zod";
import { lowerCased } from "./parse.ts";

export const PASSWORD_MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;
const CLIENT_KEYS = ["token_url", "client_id", "client_secret"] as const;

const word = z.string().trim().min(1);
const pem = (what: string) => z.string().includes("-----BEGIN ", `must be the text of a PEM ${what}, not a path`);

const passwordLogin = z.strictObject({
  mechanism: z.enum(PASSWORD_MECHANISMS).describe("Signs in with a password."),
  username: z.string().describe("The Kafka user."),
  password: z.string().describe("That user's password."),
});

const oauthLogin = z
  .strictObject({
    mechanism: z.literal("oauthbearer").describe("Signs in with a token."),
    token: word
      .regex(/^[!-~]*$/, 'must be the token alone, without "Bearer" or spaces')
      .optional()
      .describe("A fixed token. Without it, `token_url`, `client_id` and `client_secret` are required."),
    token_url: z
      .url({ protocol: /^https?$/, error: "must be an http or https URL" })
      .refine((url) => !/^[^/]*\/*[^/?#]*@/.test(url), "must have no user or password: use client_id and client_secret")
      .optional()
      .describe("The endpoint of the client credentials grant."),
    client_id: word.optional().describe("The client at that endpoint."),
    client_secret: z.string().min(1).optional().describe("That client's secret."),
    scope: word.optional().describe("The scope to ask for."),
    extensions: z
      .record(
        z.string().regex(/^(?!auth$)[A-Za-z]+$/),
        z.string().regex(/^[ -~]+$/, "must be printable ASCII"),
        'must map names to text. A name has only letters, and is not "auth"',
      )
      .optional()
      .describe("SASL extensions to send with the token."),
  })
  .superRefine((login, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
    if (login.token) {
      for (const key of [...CLIENT_KEYS, "scope"] as const) if (login[key]) refuse(key, "cannot go with a fixed token");
    } else {
      for (const key of CLIENT_KEYS) if (!login[key]) refuse(key, "is required, unless there is a fixed token");
    }
  });

const kerberosLogin = z
  .strictObject({
    mechanism: z.literal("gssapi").describe("Signs in with Kerberos."),
    principal: word.max(255).optional().describe("By default the keytab's first, or that of the host's tickets."),
    service_name: word.default("kafka").describe("A broker is `<service_name>/<its host>`."),
    // A keytab begins with the bytes 5 and 1, or 5 and 2.
    keytab: word
      .regex(/^BQ[E-L][A-Za-z0-9+/=\s]+$/, "must be the base64 of a keytab file")
      .optional()
      .describe("A keytab as base64. With no keytab, Weir uses the host's tickets, from `kinit`."),
    keytab_file: z
      .string()
      .startsWith("/", "must be an absolute path")
      .optional()
      .describe("A keytab's absolute path, in place of `keytab`."),
    krb5_conf: z
      .string()
      .includes("[", "must be the text of a krb5.conf, not a path")
      .optional()
      .describe("The text of a krb5.conf. By default the host's."),
  })
  .refine(({ keytab, keytab_file }) => !(keytab && keytab_file), {
    path: ["keytab_file"],
    error: "cannot go with keytab",
  });

export const saslSchema = z.preprocess(
  (login) =>
    typeof login === "object" && login && "mechanism" in login
      ? { ...login, mechanism: lowerCased(login.mechanism) }
      : login,
  z.discriminatedUnion(
    "mechanism",
    [passwordLogin, oauthLogin, kerberosLogin],
    `must name a mechanism: ${PASSWORD_MECHANISMS.join(", ")}, oauthbearer or gssapi`,
  ),
);

export const certificatesSchema = z.strictObject({
  ca: pem("certificate").optional().describe("The CAs to trust in place of the public ones, as PEM text."),
  cert: pem("certificate").optional().describe("A client certificate, as PEM text."),
  key: pem("private key").optional().describe("The client certificate's key, as PEM text."),
  passphrase: z.string().optional().describe("For an encrypted `key`."),
  verify: z
    .boolean()
    .default(true)
    .describe("`false` accepts any certificate, so anyone on the way can pose as the server."),
});

export const tlsSchema = z.union(
  [z.boolean(), z.stringbool(), certificatesSchema],
  "must be true, false, or { ca, cert, key, passphrase, verify }",
);

export type Sasl = z.output<typeof saslSchema>;
export type OAuthLogin = z.output<typeof oauthLogin>;
export type KerberosLogin = z.output<typeof kerberosLogin>;
export type Tls = z.output<typeof tlsSchema>;
