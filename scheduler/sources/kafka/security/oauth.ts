// OAUTHBEARER, by RFC 7628. That of kafkajs takes a broker's refusal for success.
import type { OAuthLogin } from "../../../../spec/kafka-security.ts";
import { ConfigError } from "../../../../spec/parse.ts";
import { type Exchange, RefusedError } from "./exchange.ts";
import { expiryMsOf, TokenSupply } from "./oauth-tokens.ts";

const SEPARATOR = "\x01";

/** All of a source's connections share a token. */
const supplies = new WeakMap<OAuthLogin, TokenSupply>();

export async function signInWithToken(login: OAuthLogin, exchange: Exchange): Promise<void> {
  const supply = supplies.get(login) ?? new TokenSupply(login);
  supplies.set(login, supply);
  const token = login.token ?? (await supply.current());
  const pairs = Object.entries({ auth: `Bearer ${token}`, ...login.extensions }).map((pair) => pair.join("="));
  try {
    const challenge = await exchange(Buffer.from(["n,,", ...pairs, "", ""].join(SEPARATOR)));
    if (challenge.length > 0) throw new RefusedError(challenge.toString());
  } catch (error) {
    if (!(error instanceof RefusedError)) throw error;
    supply.forget();
    if (login.token && (expiryMsOf(token) ?? Number.POSITIVE_INFINITY) <= Date.now())
      throw new ConfigError("`sasl.token` has expired. Give a new one, or `sasl.token_url` so that Weir renews it.");
    throw new ConfigError(
      `Kafka refused the OAuth token. Check ${login.token ? "`sasl.token`" : "`sasl.scope`"} and \`sasl.extensions\`, and the issuer and audience that the broker expects. It said: ${error.message.replaceAll(token, "[token]")}`,
    );
  }
}
