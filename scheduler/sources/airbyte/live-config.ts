import { isDeepStrictEqual } from "node:util";
import { mapStrings } from "../../../spec/references.ts";
import type { Vault } from "../source.ts";

type Config = Record<string, unknown>;

const SECRET_NAMES = /pass|secret|token|key|credential|auth|private|certificate|signature|dsn|connection_string/i;
/** Shorter values would blot out ordinary words. */
const SECRET_LENGTH_MIN = 4;

const isObject = (value: unknown): value is Config =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** `current`, with each value that the source has changed from `base`, unless the file has changed it too. */
function merge(current: unknown, base: unknown, updated: unknown): unknown {
  if (updated === undefined || isDeepStrictEqual(base, updated)) return current;
  if (!isObject(current) || !isObject(updated)) return isDeepStrictEqual(current, base) ? updated : current;
  const before = isObject(base) ? base : {};
  return Object.fromEntries(
    Object.keys({ ...current, ...updated }).map((key) => [key, merge(current[key], before[key], updated[key])]),
  );
}

/** A source's config: the file's, with what the source has changed since, such as a token that it rotated. */
export class LiveConfig {
  private readonly secrets = new Set<string>();

  private constructor(
    private readonly fromFile: Config,
    private value: Config,
    private readonly vault: Vault | undefined,
  ) {
    this.noteSecrets();
  }

  static async load(fromFile: Config, vault: Vault | undefined): Promise<LiveConfig> {
    const { base, updated } = JSON.parse((await vault?.read()) ?? "{}");
    return new LiveConfig(fromFile, merge(fromFile, base, updated) as Config, vault);
  }

  get json(): string {
    return JSON.stringify(this.value);
  }

  /** It is stored at once: the old token may no longer work. */
  async update(changes: Config): Promise<void> {
    this.value = merge(this.value, this.value, changes) as Config;
    this.noteSecrets();
    await this.vault?.write(JSON.stringify({ base: this.fromFile, updated: this.value }));
  }

  private noteSecrets(): void {
    mapStrings([this.fromFile, this.value], (text, path) => {
      const secret = SECRET_NAMES.test(path.join(".")) ? text : /:\/\/[^/:@]*:([^@]+)@/.exec(text)?.[1];
      if (!secret) return;
      // Logs come line by line, and a private key has many.
      const lines = secret.split("\n").map((line) => line.trim());
      const spellings = [secret, encodeURIComponent(secret.toWellFormed()), JSON.stringify(secret).slice(1, -1)];
      for (const spelling of [...spellings, ...lines])
        if (spelling.length >= SECRET_LENGTH_MIN) this.secrets.add(spelling);
    });
  }

  /** Sources quote their config in their messages. */
  redact(text: string): string {
    return [...this.secrets]
      .sort((a, b) => b.length - a.length)
      .reduce((redacted, secret) => redacted.replaceAll(secret, "***"), text);
  }
}
