import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../../dist/tools/servers.js";
import { scratchDirectory } from "./connector.ts";

/** The program's path. If it is missing the test is skipped, or under CI fails, with the line that installs it. */
export function needs(context, name, install) {
  const path = findProgram(name);
  const note = `${name} is missing: ${install}`;
  if (!path && process.env.CI === "true") throw new Error(note);
  context.skip(!path, note);
  return path;
}

/** A private CA, and a server certificate from it for `name`. */
export function makeCertificates(context, name) {
  const openssl = needs(context, "openssl", "apt-get install openssl");
  const cwd = scratchDirectory();
  const make = (file, subject, ...more) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", `${file}.key`];
    execFileSync(openssl, ["req", "-x509", ...key, "-out", `${file}.pem`, "-subj", `/CN=${subject}`, ...more], {
      cwd,
      stdio: "ignore",
    });
  };
  make("ca", "Test CA");
  make("server", name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", `subjectAltName=DNS:${name}`);
  const read = (file) => readFileSync(join(cwd, file), "utf8");
  return { ca: read("ca.pem"), cert: read("server.pem"), key: read("server.key") };
}
