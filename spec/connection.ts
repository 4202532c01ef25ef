import { z } from "zod";
import { durationMs } from "./duration.ts";

const PORT_ADVICE = "must be a port number from 1 to 65535";

const tunnelHost = {
  tunnel_host: z.string().trim().min(1).meta({
    title: "SSH host",
    description: "The host to tunnel through. The server's host and port are as it sees them.",
    order: 1,
  }),
  tunnel_port: z
    .int()
    .min(1)
    .max(65535)
    .default(22)
    .meta({ title: "SSH port", description: "The SSH host's port.", order: 2 }),
  tunnel_user: z.string().min(1).meta({ title: "SSH user", description: "The user on the SSH host.", order: 3 }),
  tunnel_host_key: z
    .string()
    .trim()
    .regex(/^SHA256:\S+$/, 'must be a fingerprint as `ssh-keygen -l` prints it: "SHA256:..."')
    .optional()
    .meta({
      title: "SSH host key",
      description: "If set, a host with another SHA256 fingerprint is refused.",
      order: 5,
    }),
};

const tunnel = z.discriminatedUnion("tunnel_method", [
  z.object({ tunnel_method: z.literal("NO_TUNNEL").describe("Connects directly.") }).meta({ title: "No tunnel" }),
  z
    .object({
      tunnel_method: z.literal("SSH_KEY_AUTH").describe("Signs in with a key."),
      ...tunnelHost,
      ssh_key: z.string().meta({
        title: "SSH private key",
        description: "In OpenSSH or PEM form, with no passphrase.",
        airbyte_secret: true,
        multiline: true,
        order: 4,
      }),
    })
    .meta({ title: "SSH key" }),
  z
    .object({
      tunnel_method: z.literal("SSH_PASSWORD_AUTH").describe("Signs in with a password."),
      ...tunnelHost,
      tunnel_user_password: z
        .string()
        .meta({ title: "SSH password", description: "The SSH user's password.", airbyte_secret: true, order: 4 }),
    })
    .meta({ title: "SSH password" }),
]);

/** How to reach a ClickHouse server. */
export const connectionSchema = z.object({
  host: z
    .string()
    .trim()
    .regex(
      /^([\p{L}\p{N}_.-]+|\[?[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*\]?)$/u,
      'must be a bare host name or address: put "http" or "https" in `protocol` and the port in `port`',
    )
    .meta({ title: "Host", description: "Host name or address, without a scheme.", group: "connection", order: 0 }),
  port: z
    .preprocess((port) => (typeof port === "number" ? String(port) : port), z.string(PORT_ADVICE).trim())
    .refine((port) => /^\d+$/.test(port) && Number(port) >= 1 && Number(port) <= 65535, PORT_ADVICE)
    .prefault("8443")
    .meta({
      title: "Port",
      description: "The HTTP interface: usually 8443 for HTTPS and 8123 for HTTP.",
      group: "connection",
      order: 1,
    }),
  protocol: z
    .preprocess((name) => (typeof name === "string" ? name.trim().toLowerCase() : name), z.enum(["http", "https"]))
    .prefault("https")
    .meta({ title: "Protocol", description: "Whether the HTTP interface has TLS.", group: "connection", order: 2 }),
  username: z
    .string()
    .default("default")
    .meta({ title: "Username", description: "The ClickHouse user.", group: "connection", order: 4 }),
  password: z.string().optional().meta({
    title: "Password",
    description: "That user's password.",
    airbyte_secret: true,
    group: "connection",
    order: 5,
  }),
  tunnel_method: tunnel.optional().meta({
    title: "SSH tunnel",
    description: "Reaches the server through an SSH host.",
    type: "object",
    group: "advanced",
    order: 8,
  }),
  tls: z
    .strictObject({
      ca: z
        .string()
        .includes("-----BEGIN CERTIFICATE-----", "must be the text of a PEM certificate, not a path")
        .optional()
        .meta({
          title: "CA certificate",
          description: "PEM text of a private CA.",
          multiline: true,
          pattern: undefined,
        }),
      verify: z
        .boolean()
        .default(true)
        .meta({ title: "Verify the server's certificate", description: "If off, any certificate is accepted." }),
    })
    .optional()
    .meta({ title: "TLS", description: "How the server's certificate is checked.", group: "advanced", order: 9 }),
  cluster: z.string().optional().meta({
    title: "Cluster",
    description: "Name of a self-managed cluster, for replicated and sharded tables. Not for ClickHouse Cloud.",
    group: "advanced",
    order: 10,
  }),
  timeouts: z
    .strictObject({
      request: durationMs
        .prefault("5m")
        .meta({ title: "Request", description: "How long one request may stay silent before it is tried again." }),
      outage: durationMs
        .prefault("15m")
        .meta({ title: "Outage", description: "How long to keep trying a server that is down or waking." }),
    })
    .prefault({})
    .meta({ title: "Timeouts", description: "How long to wait for the server.", group: "advanced", order: 13 }),
});

export type Connection = z.output<typeof connectionSchema>;
export type Tunnel = Exclude<z.output<typeof tunnel>, { tunnel_method: "NO_TUNNEL" }>;
