import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { freePort } from "../../../../connector/engine/clickhouse/embedded.ts";
import { destination, scratchDirectory, until } from "../../../support/connector.ts";
import { INTEGER, range, record, state, stream } from "../../../support/messages.ts";
import { makeCertificates, needs } from "../../../support/programs.ts";
import { listen, startProxy } from "../../../support/proxy.ts";

const PASSWORD = "tunnel-secret";

/**
 * A real sshd on loopback. It knows one made-up user through nss_wrapper, so no account on the machine is needed or
 * changed.
 */
async function startSshd(context) {
  const install = "apt-get install openssh-server libnss-wrapper openssl";
  const [sshd, keygen, openssl] = ["sshd", "ssh-keygen", "openssl"].map((name) => needs(context, name, install));
  const directory = scratchDirectory();
  const path = (name) => join(directory, name);
  const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();
  output(keygen, "-q", "-t", "ed25519", "-N", "", "-f", path("host"));
  output(keygen, "-q", "-t", "ed25519", "-N", "", "-f", path("ed25519"));
  output(keygen, "-q", "-t", "rsa", "-m", "PEM", "-N", "", "-f", path("rsa"));
  const read = (name) => readFileSync(path(name), "utf8");
  const { uid, gid } = userInfo();
  const hash = output(openssl, "passwd", "-6", PASSWORD);
  writeFileSync(
    path("passwd"),
    `tunnel:${hash}:${uid}:${gid}::${directory}:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n`,
  );
  writeFileSync(path("group"), `tunnel:x:${gid}:\n`);
  writeFileSync(path("authorized"), read("ed25519.pub") + read("rsa.pub"));
  if (uid === 0) mkdirSync("/run/sshd", { recursive: true });

  const port = await freePort();
  const options = {
    ListenAddress: `127.0.0.1:${port}`,
    HostKey: path("host"),
    AuthorizedKeysFile: path("authorized"),
    StrictModes: "no",
    PermitRootLogin: "yes",
    PidFile: "none",
  };
  const env = { LD_PRELOAD: "libnss_wrapper.so", NSS_WRAPPER_PASSWD: path("passwd"), NSS_WRAPPER_GROUP: path("group") };
  const child = spawn(
    sshd,
    ["-D", "-e", "-f", "/dev/null", ...Object.entries(options).map(([name, value]) => `-o${name}=${value}`)],
    { env },
  );
  onTestFinished(() => void child.kill());
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  await until(() => expect(log).toContain("Server listening"));
  if (log.includes("cannot be preloaded")) needs(context, "libnss_wrapper.so", install);

  const base = { tunnel_host: "127.0.0.1", tunnel_port: port, tunnel_user: "tunnel" };
  return {
    port,
    read,
    hostKey: output(keygen, "-l", "-f", path("host.pub")).split(" ")[1],
    byKey: (ssh_key, more) => ({ tunnel_method: { tunnel_method: "SSH_KEY_AUTH", ...base, ssh_key, ...more } }),
    byPassword: (tunnel_user_password, more) => ({
      tunnel_method: { tunnel_method: "SSH_PASSWORD_AUTH", ...base, tunnel_user_password, ...more },
    }),
    signIns: () => log.match(/Accepted \w+/g),
  };
}

const events = stream({ id: INTEGER });

test("a sync goes through by key and by password, compressed, and over HTTPS too", async (context) => {
  const sshd = await startSshd(context);
  const { ca, ...tls } = makeCertificates(context, "localhost");
  const { port, calls } = await startProxy(inject("connection"), undefined, tls);
  const configs = [
    sshd.byKey(sshd.read("ed25519"), { tunnel_host_key: sshd.hostKey }),
    sshd.byKey(sshd.read("rsa").replaceAll("\n", "\r\n")),
    { ...sshd.byPassword(PASSWORD), host: "localhost", port, protocol: "https", tls: { ca } },
  ];
  const target = destination();
  for (const [index, config] of configs.entries())
    await target.sync(
      events,
      range(20_000, index * 20_000).map((id) => record({ id })),
      config,
    );
  expect((await target.rows("toInt32(id)")).flat()).toEqual(range(60_000));
  expect(sshd.signIns()).toEqual(["Accepted publickey", "Accepted publickey", "Accepted password"]);
  expect(calls.find(({ isInsert }) => isInsert).headers["content-encoding"]).toBe("lz4");
});

test("a session that is cut is made again", async (context) => {
  const sshd = await startSshd(context);
  const sockets = [];
  const relay = createServer((socket) => {
    const onward = connect(sshd.port, "127.0.0.1");
    sockets.push(
      socket.on("error", () => {}),
      onward.on("error", () => {}),
    );
    socket.pipe(onward).pipe(socket);
  });
  const target = destination(sshd.byPassword(PASSWORD, { tunnel_port: Number(await listen(relay)) }));
  const run = target.start(events).send(record({ id: 1 }), state(1));
  await run.echoed(1);
  await Promise.all(sockets.map((socket) => once(socket.destroy(), "close")));
  expect((await run.send(record({ id: 2 })).end()).code).toBe(0);
  expect([await target.rows("id"), sshd.signIns().length]).toEqual([[["1"], ["2"]], 2]);
});

test("check says which part of a tunnel is wrong", async (context) => {
  const sshd = await startSshd(context);
  const failure = async (config) => {
    const run = await destination().check(config);
    expect(run.stdout).not.toMatch(/secret|PRIVATE KEY/);
    return run.messages.at(-1).connectionStatus.message;
  };
  expect(await failure(sshd.byPassword("wrong-secret"))).toMatch(/refused the sign-in.*tunnel_user_password/);
  expect(await failure(sshd.byKey(sshd.read("host")))).toMatch(/refused the sign-in.*ssh_key/);
  expect(await failure(sshd.byKey(sshd.read("rsa.pub")))).toMatch(/must be a private key/);
  expect(await failure(sshd.byPassword(PASSWORD, { tunnel_host_key: "SHA256:other" }))).toContain(
    `has the key ${sshd.hostKey}`,
  );
  expect(await failure(sshd.byPassword(PASSWORD, { tunnel_port: await freePort() }))).toMatch(
    /SSH host .* cannot be reached/,
  );
  expect(await failure({ ...sshd.byPassword(PASSWORD), port: await freePort() })).toMatch(
    /SSH host .* cannot reach 127.0.0.1/,
  );
});
