// One Kerberos sign-in. The library takes its keytab and settings from the environment, so each needs its own process.
import { on } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { KerberosLogin } from "../../../../spec/kafka-security.ts";

/** It gets a task and then each of the broker's answers. SASL messages go as base64. */
export interface Task {
  login: KerberosLogin;
  host: string;
}
export type Step = { message: string; isLast: boolean } | { failure: string; isAddOnMissing: boolean };

interface Client {
  contextComplete: boolean;
  username: string;
  step(challenge: string): Promise<string | null>;
  unwrap(challenge: string): Promise<string>;
  wrap(message: string, options: { user: string }): Promise<string>;
}

interface AddOn {
  GSS_MECH_OID_KRB5: number;
  initializeClient(service: string, options: { principal?: string; mechOID: number }): Promise<Client>;
}

const directory = mkdtempSync(join(tmpdir(), "weir-kerberos-"));
function end(): void {
  rmSync(directory, { recursive: true, force: true });
  // An orderly exit would wait for a KDC that does not answer.
  process.kill(process.pid, "SIGKILL");
}
process.on("disconnect", end);
// A signal to the whole group is for the parent, whose end disconnects this process.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});

const messages = on(process, "message");
const receive = async <Message>(): Promise<Message> => (await messages.next()).value[0];
const send = (step: Step) => process.send?.(step, undefined, {}, (error) => error && end());

function keep(name: string, content: string | Buffer): string {
  writeFileSync(join(directory, name), content, { mode: 0o600 });
  return join(directory, name);
}

function prepareEnvironment({ keytab, keytab_file, krb5_conf }: KerberosLogin): void {
  if (krb5_conf) process.env.KRB5_CONFIG = keep("krb5.conf", krb5_conf);
  const keys = keytab_file ? readFileSync(keytab_file) : keytab && Buffer.from(keytab, "base64");
  if (!keys) return;
  // With a keytab of its own, it must not fall back on the host's tickets or keys.
  const name = `FILE:${keep("keytab", keys)}`;
  Object.assign(process.env, { KRB5_CLIENT_KTNAME: name, KRB5_KTNAME: name, KRB5CCNAME: "MEMORY:weir" });
  delete process.env.GSS_USE_PROXY;
  process.chdir(directory);
}

/** By RFC 4752: a security context, and then the agreement to use no security layer. */
async function signIn(addOn: AddOn, { login, host }: Task): Promise<void> {
  const options = { principal: login.principal, mechOID: addOn.GSS_MECH_OID_KRB5 };
  const client = await addOn.initializeClient(`${login.service_name}@${host}`, options);
  let answer = "";
  do {
    send({ message: (await client.step(answer)) ?? "", isLast: false });
    answer = await receive();
  } while (!client.contextComplete);
  send({ message: await client.wrap(await client.unwrap(answer), { user: client.username }), isLast: true });
}

let addOn: AddOn | undefined;
try {
  const task = await receive<Task>();
  addOn = createRequire(import.meta.url)("kerberos") as AddOn;
  prepareEnvironment(task.login);
  await signIn(addOn, task);
} catch (error) {
  send({ failure: (error as Error).message.split("\n")[0], isAddOnMissing: !addOn });
}
