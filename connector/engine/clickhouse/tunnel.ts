import { createHash } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import ssh2 from "ssh2";
import type { Tunnel } from "../../../spec/connection.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { messageOf } from "./errors.ts";
import type { Route } from "./route.ts";

const fingerprint = (key: Buffer) => `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;

function credentials(tunnel: Tunnel): ssh2.ConnectConfig {
  if (tunnel.tunnel_method === "SSH_PASSWORD_AUTH") return { password: tunnel.tunnel_user_password, tryKeyboard: true };
  // A key pasted into a form or a one-line file often has CRLF, or its line breaks spelled out.
  const privateKey = `${tunnel.ssh_key
    .replace(/\\r|\r/g, "")
    .replaceAll("\\n", "\n")
    .trim()}\n`;
  const parsed = ssh2.utils.parseKey(privateKey);
  if (parsed instanceof Error || !parsed.isPrivateKey()) {
    throw new ConfigError("tunnel_method.ssh_key must be a private key in OpenSSH or PEM form, with no passphrase.");
  }
  return { privateKey };
}

/** Forwards a loopback port to `target` through SSH. A lost session is made again by the next socket. */
export async function openTunnel(tunnel: Tunnel, target: { host: string; port: number }): Promise<Route> {
  const signIn = credentials(tunnel);
  const bastion = `${tunnel.tunnel_host}:${tunnel.tunnel_port}`;
  let fault: ReturnType<Route["fault"]>;
  let session: { client: ssh2.Client; ready: Promise<unknown> } | undefined;

  function startSession() {
    const client = new ssh2.Client();
    let foundKey: string | undefined;
    const ready = new Promise((resolve, reject) => client.on("ready", () => resolve(client)).on("close", reject));
    client.on("close", () => {
      if (session?.client === client) session = undefined;
    });
    client.on("error", (error) => {
      if (error.level === "client-authentication") {
        const secret = signIn.password === undefined ? "ssh_key" : "tunnel_user_password";
        fault = {
          message: `The SSH host ${bastion} refused the sign-in. Check \`tunnel_user\` and \`${secret}\`.`,
          mayPass: false,
        };
      } else if (tunnel.tunnel_host_key && foundKey && foundKey !== tunnel.tunnel_host_key) {
        fault = {
          message: `The SSH host ${bastion} has the key ${foundKey}, not that in \`tunnel_host_key\`.`,
          mayPass: false,
        };
      } else {
        const message = `The SSH host ${bastion} cannot be reached (${messageOf(error)}). Check \`tunnel_host\` and \`tunnel_port\`.`;
        fault = { message, mayPass: true };
      }
      client.destroy();
    });
    client.on("keyboard-interactive", (_name, _help, _language, prompts, finish) =>
      finish(prompts.map(() => signIn.password ?? "")),
    );
    client.connect({
      ...signIn,
      host: tunnel.tunnel_host,
      port: tunnel.tunnel_port,
      username: tunnel.tunnel_user,
      keepaliveInterval: 15_000,
      hostVerifier: (key: Buffer) => {
        foundKey = fingerprint(key);
        return (tunnel.tunnel_host_key ?? foundKey) === foundKey;
      },
    });
    client.setNoDelay(true);
    return { client, ready };
  }

  async function forward(socket: Socket): Promise<void> {
    session ??= startSession();
    const { client, ready } = session;
    await ready;
    const channel = await promisify(client.forwardOut.bind(client))("127.0.0.1", 0, target.host, target.port).catch(
      (error) => {
        const message = `The SSH host ${bastion} cannot reach ${target.host}:${target.port} (${messageOf(error)}). Check \`host\` and \`port\` as seen from there, and that it allows TCP forwarding.`;
        fault = { message, mayPass: true };
        throw error;
      },
    );
    fault = undefined;
    await Promise.all([pipeline(socket, channel), pipeline(channel, socket)]);
  }

  // A failure reaches the request as a closed socket, and `fault` says why.
  const listener = createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => {});
    forward(socket).catch(() => socket.destroy());
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  return {
    host: "127.0.0.1",
    port: (listener.address() as AddressInfo).port,
    fault: () => fault,
    close() {
      listener.close();
      session?.client.end();
    },
  };
}
