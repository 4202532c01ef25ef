import { z } from "zod";
import { messageOf, OutageError, systemErrorCode } from "../../../../connector/engine/clickhouse/errors.ts";
import type { OAuthLogin } from "../../../../spec/kafka-security.ts";
import { ConfigError } from "../../../../spec/parse.ts";

const TIMEOUT_MS = 10_000;
const ASSUMED_LIFETIME_MS = 60_000;

const grantSchema = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().optional().catch(undefined),
});
/** Only a standard code is quoted: the rest of an answer may repeat the secret. */
const refusalSchema = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
  ]),
});

interface Token {
  value: string;
  renewAtMs: number;
  expiresAtMs: number;
}

/** Undefined unless it is a JWT that says so. */
export function expiryMsOf(token: string): number | undefined {
  try {
    return JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString()).exp * 1000 || undefined;
  } catch {
    return undefined;
  }
}

async function requestToken({ token_url = "", client_id = "", client_secret = "", scope }: OAuthLogin): Promise<Token> {
  const endpoint = `The token endpoint at ${new URL(token_url).host}`;
  const credentials = Buffer.from([client_id, client_secret].map(encodeURIComponent).join(":")).toString("base64");
  const askedAtMs = Date.now();
  let status: number;
  let text: string;
  try {
    const reply = await fetch(token_url, {
      method: "POST",
      headers: { authorization: `Basic ${credentials}`, accept: "application/json" },
      body: new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) }),
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    [status, text] = [reply.status, await reply.text()];
  } catch (error) {
    const cause = (error as Error).cause ?? error;
    if (/CERT|SIGNATURE|ISSUER/.test(`${systemErrorCode(cause)}`))
      throw new ConfigError(
        `${endpoint} has a certificate that is not accepted (${systemErrorCode(cause)}). For a private CA, set NODE_EXTRA_CA_CERTS.`,
      );
    throw new OutageError(
      `${endpoint} does not answer: ${messageOf(cause)}. Check that it runs, and \`sasl.token_url\`.`,
    );
  }
  if (status >= 500 || status === 408 || status === 429)
    throw new OutageError(`${endpoint} is failing, with HTTP status ${status}. Check that it runs.`);
  const answer: unknown = await new Response(text).json().catch(() => undefined);
  const refusal = refusalSchema.safeParse(answer).data?.error;
  if (refusal || status === 401)
    throw new ConfigError(
      `${endpoint} refused the client (${refusal ?? status}). Check \`sasl.client_id\`, \`sasl.client_secret\` and \`sasl.scope\`.`,
    );
  const grant = grantSchema.safeParse(answer).data;
  if (!grant) throw new ConfigError(`${endpoint} gave no token (HTTP status ${status}). Check \`sasl.token_url\`.`);
  const value = grant.access_token;
  const expiresAtMs = grant.expires_in
    ? askedAtMs + grant.expires_in * 1000
    : (expiryMsOf(value) ?? askedAtMs + ASSUMED_LIFETIME_MS);
  return { value, expiresAtMs, renewAtMs: (askedAtMs + expiresAtMs) / 2 };
}

/** Tokens for OAuth client credentials. Each is renewed halfway through its life. */
export class TokenSupply {
  private token: Token | undefined;
  private renewal: Promise<Token> | undefined;

  constructor(private readonly login: OAuthLogin) {}

  async current(): Promise<string> {
    if (this.token && Date.now() < this.token.renewAtMs) return this.token.value;
    this.renewal ??= requestToken(this.login).finally(() => {
      this.renewal = undefined;
    });
    try {
      this.token = await this.renewal;
    } catch (error) {
      // The old token bridges an outage, while it has the time to reach a broker.
      if (!(error instanceof OutageError && this.token && Date.now() + TIMEOUT_MS < this.token.expiresAtMs))
        throw error;
    }
    return this.token.value;
  }

  forget(): void {
    this.token = undefined;
  }
}
