import { createCipheriv, createDecipheriv, createHmac, randomBytes, scryptSync } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { HIDDEN } from "../../spec/api/hidden.ts";
import { ConfigError } from "../../spec/parse.ts";
import { isReference, mapLeaves, mapStrings, type Path } from "../../spec/references.ts";

const SECRET_PATHS = new RegExp(
  [
    /(destination\.clickhouse|sources\.\d+\.kafka)(\.\w+)*\.(password|ssh_key|tunnel_user_password|tls\.(key|passphrase))/,
    /sources\.\d+\.(postgres\.url|airbyte\.config\..*)/,
    /sources\.\d+\.kafka\.sasl\.(token|client_secret|keytab)/,
    /notify\.webhook/,
  ]
    .map(({ source }) => `^${source}$`)
    .join("|"),
  "s",
);
const PREFIX = "weir-sealed:";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export const isSecret = (text: string, path: Path) =>
  text !== "" && !isReference(text) && SECRET_PATHS.test(path.join("."));

/** YAML reads a password of digits as a number. */
const isSecretNumber = (path: Path) =>
  SECRET_PATHS.test(path.join(".")) && /pass|secret|token|key|pin/i.test(`${path.at(-1)}`);

export const hideSecrets = (document: unknown) =>
  mapLeaves(document, (leaf, path) =>
    (typeof leaf === "string" ? isSecret(leaf, path) : typeof leaf === "number" && isSecretNumber(path))
      ? HIDDEN
      : leaf,
  );

/** Encrypts the credentials that a pipeline's file spells out. References to the environment are stored as they are. */
export class Secrets {
  private key: Buffer | undefined;

  /** Without a `passphrase`, a random one is kept in `keyPath`. */
  constructor(
    private readonly passphrase: string | undefined,
    private readonly keyPath: string,
  ) {}

  seal(document: unknown): unknown {
    return mapStrings(document, (text, path) =>
      isSecret(text, path) || text.startsWith(PREFIX) ? this.sealText(text) : text,
    );
  }

  open(document: unknown): unknown {
    return mapStrings(document, (text) => (text.startsWith(PREFIX) ? this.openText(text) : text));
  }

  digest(text: string): string {
    return createHmac("sha256", this.loadKey()).update(text).digest("hex");
  }

  sealText(text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.loadKey(), nonce);
    const sealed = Buffer.concat([cipher.update(text), cipher.final()]);
    return PREFIX + Buffer.concat([nonce, cipher.getAuthTag(), sealed]).toString("base64");
  }

  openText(text: string): string {
    const bytes = Buffer.from(text.slice(PREFIX.length), "base64");
    const decipher = createDecipheriv("aes-256-gcm", this.loadKey(), bytes.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    try {
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw new ConfigError(
        "The pipeline's credentials were encrypted with another key. Give every process the same WEIR_SECRET_KEY, and apply the file again.",
      );
    }
  }

  private loadKey(): Buffer {
    this.key ??= scryptSync(this.passphrase || this.readKeyFile(), "weir", 32);
    return this.key;
  }

  private readKeyFile(): string {
    if (!existsSync(this.keyPath)) {
      const draft = `${this.keyPath}.${process.pid}`;
      mkdirSync(dirname(draft), { recursive: true, mode: 0o700 });
      writeFileSync(draft, randomBytes(32).toString("hex"), { mode: 0o600, flush: true });
      try {
        // A link appears whole, and never replaces the key of a process that came first.
        linkSync(draft, this.keyPath);
      } catch (error) {
        if (!existsSync(this.keyPath)) throw error;
      } finally {
        rmSync(draft);
      }
    }
    return readFileSync(this.keyPath, "utf8").trim();
  }
}
