import { isUtf8 } from "node:buffer";

export const hasReference = (text: string) => /\$\{[A-Za-z_]\w*\}/.test(text);

/** The text that `encoded` is the base64 of, if it is that. What looks like a reference in it is escaped. */
export function decodeBase64(encoded: string): string | undefined {
  const digits = encoded.replace(/[\r\n]/g, "").replace(/=+$/, "");
  const bytes = Buffer.from(digits, "base64");
  // Node skips what is not base64, so only the way back shows whether it was.
  if (bytes.toString("base64").replace(/=+$/, "") !== digits || !isUtf8(bytes)) return undefined;
  return bytes.toString().replace(/\$\{[A-Za-z_]\w*\}/g, (lookalike) => `$${lookalike}`);
}
