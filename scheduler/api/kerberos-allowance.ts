import type { KerberosLogin } from "../../spec/kafka-security.ts";

/** A krb5.conf can have the library read any file, or load it as code. */
const REACHES_FILES = /[/\\]|include|module|plugin|pkinit/i;
/** The library cuts a long line in pieces, so only the start of one is sure to be a comment. */
const COMMENT = /^[ \t]*[#;].{0,200}/;

/** The key by which a caller's login would use the host's tickets, keys or settings, and what it must be instead. */
export function hostUseIn({ keytab, keytab_file, krb5_conf }: KerberosLogin): [string, string] | undefined {
  if (!keytab && !keytab_file) return ["keytab", "is required through the API: the host's tickets are not for callers"];
  if (!krb5_conf) return ["krb5_conf", "is required through the API: the host's settings are not for callers"];
  const index = krb5_conf.split("\n").findIndex((line) => REACHES_FILES.test(line.replace(COMMENT, "")));
  return index < 0
    ? undefined
    : ["krb5_conf", `must have no path, include, module, plugin or PKINIT through the API: remove line ${index + 1}`];
}
