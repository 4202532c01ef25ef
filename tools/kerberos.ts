// A Kerberos realm on loopback, and the add-on that signs in to it.
import { execFile, execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { freePort } from "../connector/engine/clickhouse/embedded.ts";
import { findProgram, restartable, said } from "./servers.ts";

const ADD_ON_VERSION = "7.1.0";
const REALM = "WEIR.TEST";

/** Compiles the `kerberos` package into a folder of its own, once. Returns what NODE_PATH needs to find it. */
export async function installKerberosAddOn(): Promise<string> {
  const home = fileURLToPath(new URL(`../../node_modules/.cache/kerberos-${ADD_ON_VERSION}`, import.meta.url));
  if (!existsSync(`${home}/installed`)) {
    mkdirSync(home, { recursive: true });
    // With Node's own headers, nothing but the package is downloaded.
    const nodeHome = resolve(process.execPath, "../..");
    const headers = existsSync(join(nodeHome, "include/node")) ? { npm_config_nodedir: nodeHome } : {};
    await promisify(execFile)("npm", ["install", "--prefix", home, "--no-audit", `kerberos@${ADD_ON_VERSION}`], {
      env: { ...process.env, ...headers, npm_config_build_from_source: "true", npm_config_ignore_scripts: "false" },
    });
    writeFileSync(`${home}/installed`, "");
  }
  return `${home}/node_modules`;
}

export async function startKdc() {
  const directory = mkdtempSync(join(tmpdir(), "weir-kdc-"));
  const address = `127.0.0.1:${await freePort()}`;
  const clientConfig = `[libdefaults]
  default_realm = ${REALM}
  dns_lookup_kdc = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
[realms]
  ${REALM} = {
    kdc = ${address}
  }
`;
  const kdcConfig = `[realms]
  ${REALM} = {
    kdc_listen = ${address}
    kdc_tcp_listen = ${address}
    database_name = ${directory}/principal
    key_stash_file = ${directory}/stash
  }
[logging]
  kdc = STDERR
`;
  const environment = { KRB5_CONFIG: join(directory, "krb5.conf"), KRB5_KDC_PROFILE: join(directory, "kdc.conf") };
  writeFileSync(environment.KRB5_CONFIG, clientConfig);
  writeFileSync(environment.KRB5_KDC_PROFILE, kdcConfig);
  const env = { ...process.env, ...environment };
  const run = (program: string, ...args: string[]) =>
    execFileSync(findProgram(program) ?? program, args, { env, stdio: "pipe" });
  run("kdb5_util", "create", "-s", "-P", "master-secret");
  const server = await restartable(directory, "SIGKILL", () => {
    const child = spawn(findProgram("krb5kdc") ?? "krb5kdc", ["-n"], { env, stdio: ["ignore", "ignore", "pipe"] });
    return said(child, child.stderr, "commencing operation");
  });
  let keytabs = 0;
  return {
    ...server,
    realm: REALM,
    clientConfig,
    clientConfigPath: environment.KRB5_CONFIG,
    /** Gives the principal new keys, so that its earlier keytabs are out of date. Returns the path of the new one. */
    makeKeytab(principal: string): string {
      const path = join(directory, `${keytabs++}.keytab`);
      run("kadmin.local", "-q", `addprinc -randkey +requires_preauth ${principal}`);
      run("kadmin.local", "-q", `ktadd -k ${path} ${principal}`);
      return path;
    },
    /** Returns the name of a ticket cache. */
    signIn(principal: string, keytab: string): string {
      const cache = `FILE:${join(directory, "tickets")}`;
      run("kinit", "-c", cache, "-k", "-t", keytab, principal);
      return cache;
    },
  };
}
