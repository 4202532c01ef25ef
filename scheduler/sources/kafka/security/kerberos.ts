import { fork } from "node:child_process";
import { on } from "node:events";
import { OutageError } from "../../../../connector/engine/clickhouse/errors.ts";
import type { KerberosLogin } from "../../../../spec/kafka-security.ts";
import { ConfigError } from "../../../../spec/parse.ts";
import { type Exchange, RefusedError } from "./exchange.ts";
import type { Step, Task } from "./kerberos-process.ts";

const TIMEOUT_MS = 15_000;

const kdcOutage = (reason: string) =>
  new OutageError(`The Kerberos KDC does not answer: ${reason}. Check that it runs, and its address in krb5.conf.`);

function explain({ failure, isAddOnMissing }: Extract<Step, { failure: string }>, { login, host }: Task): Error {
  if (isAddOnMissing)
    return new ConfigError(
      `GSSAPI needs the add-on \`kerberos\`, which cannot be loaded (${failure}). Run \`npm install --no-save kerberos@7\` in Weir's folder, or install it elsewhere and set NODE_PATH. It needs MIT Kerberos: apt-get install libkrb5-dev`,
    );
  const reason = failure.replace(/^.*Minor code may provide more information: /, "");
  if (/Cannot (contact any KDC|resolve network address)/.test(reason)) return kdcOutage(reason);
  if (/Server .*not found/.test(reason))
    return new ConfigError(
      `Kerberos does not know the broker as ${login.service_name}/${host} (${reason}). Check \`sasl.service_name\`, and the broker's host name.`,
    );
  const cure =
    login.keytab || login.keytab_file
      ? "Check `sasl.principal`, krb5.conf, and that the keytab has the principal's current keys."
      : "Run kinit, or set `sasl.keytab` or `sasl.keytab_file`.";
  return new ConfigError(`Kerberos gave no ticket (${reason}). ${cure}`);
}

export async function signInWithKerberos(login: KerberosLogin, host: string, exchange: Exchange): Promise<void> {
  const task: Task = { login, host };
  const child = fork(new URL("./kerberos-process.js", import.meta.url), { execArgv: [], stdio: "ignore" });
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const options = { signal, close: ["exit"] };
  try {
    const steps = on(child, "message", options) as AsyncIterable<[Step]>;
    child.send(task);
    for await (const [step] of steps) {
      if ("failure" in step) throw explain(step, task);
      const answer = await exchange(Buffer.from(step.message, "base64"));
      if (step.isLast) return;
      child.send(answer.toString("base64"));
    }
    throw new OutageError("The process that signs in with Kerberos ended early.");
  } catch (error) {
    if (error instanceof RefusedError)
      throw new ConfigError(
        `Kafka refused the Kerberos ticket. Check the broker's keytab, its principal rules and the clocks. It said: ${error.message}`,
      );
    throw (error as Error).name === "AbortError" ? kdcOutage(`no ticket in ${TIMEOUT_MS / 1000} s`) : error;
  } finally {
    // It removes its copy of the keytab, and ends.
    child.on("error", () => {});
    if (child.connected) child.disconnect();
  }
}
