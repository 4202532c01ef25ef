import { useState } from "preact/hooks";
import { Checkbox, type Option, SelectInput } from "../controls/choice.tsx";
import { Beside, More } from "../controls/layout.tsx";
import { type Notation, Text } from "../controls/text.tsx";
import { unlessEmpty } from "../state/draft.ts";
import { useValue } from "../state/progress.ts";
import type { FormProps } from "./kind.ts";

const PROTOCOLS: Option[] = [
  ["PLAINTEXT", "PLAINTEXT: no encryption, no login"],
  ["SSL", "SSL: encrypted"],
  ["SASL_PLAINTEXT", "SASL_PLAINTEXT: login, no encryption"],
  ["SASL_SSL", "SASL_SSL: login, encrypted"],
];

const PasswordLogin = ({ at }: FormProps) => (
  <Beside>
    <Text label="Username" path={at("sasl", "username")} required />
    <Text label="Password" path={at("sasl", "password")} required isSecret />
  </Beside>
);

const TOKEN_ORIGINS: Option[] = [
  ["client", "A token endpoint, renewed by Weir"],
  ["fixed", "A fixed token"],
];

const NAMED_VALUES: Notation = {
  read(text) {
    const entries = text.split(",").filter((entry) => entry.trim());
    const pairs = entries
      .map((entry) => entry.split("="))
      .map(([name, ...rest]) => [name.trim(), rest.join("=").trim()]);
    return unlessEmpty(Object.fromEntries(pairs));
  },
  write: (value) =>
    Object.entries(value ?? {})
      .map((pair) => pair.join("="))
      .join(", "),
};

function TokenLogin({ at }: FormProps) {
  const [sasl, setSasl] = useValue<{ mechanism: string; token?: string; extensions?: object }>(at("sasl"));
  const [origin, setOrigin] = useState(sasl?.token ? "fixed" : "client");
  function choose(chosen: string): void {
    setOrigin(chosen);
    setSasl(sasl && { mechanism: sasl.mechanism, extensions: sasl.extensions });
  }
  return (
    <>
      <SelectInput label="Token from" options={TOKEN_ORIGINS} value={origin} onChange={choose} />
      {origin === "fixed" ? (
        <Text label="Token" path={at("sasl", "token")} required isSecret />
      ) : (
        <>
          <Beside>
            <Text label="Token URL" path={at("sasl", "token_url")} placeholder="https://…/token" required />
            <Text label="Scope" path={at("sasl", "scope")} />
          </Beside>
          <Beside>
            <Text label="Client ID" path={at("sasl", "client_id")} required />
            <Text label="Client secret" path={at("sasl", "client_secret")} required isSecret />
          </Beside>
        </>
      )}
      <Text
        label="Extensions"
        path={at("sasl", "extensions")}
        notation={NAMED_VALUES}
        hint="For Confluent Cloud: logicalCluster=lkc-…, identityPoolId=pool-…"
      />
    </>
  );
}

function KerberosLogin({ at }: FormProps) {
  return (
    <>
      <Beside>
        <Text label="Principal" path={at("sasl", "principal")} placeholder="weir@EXAMPLE.COM" />
        <Text label="Service name" path={at("sasl", "service_name")} placeholder="kafka" />
      </Beside>
      <Beside>
        <Text label="Keytab" path={at("sasl", "keytab")} hint="As base64: base64 -w0 weir.keytab" isSecret />
        <Text label="Or a keytab file" path={at("sasl", "keytab_file")} hint="In a folder that --allow-path names." />
      </Beside>
      <Text label="krb5.conf" path={at("sasl", "krb5_conf")} placeholder="[libdefaults]" rows={5} isCode required />
    </>
  );
}

const MECHANISMS = [
  { name: "plain", Login: PasswordLogin },
  { name: "scram-sha-256", Login: PasswordLogin },
  { name: "scram-sha-512", Login: PasswordLogin },
  { name: "oauthbearer", Login: TokenLogin },
  { name: "gssapi", Login: KerberosLogin },
];

const loginFor = (mechanism: string) => MECHANISMS.find(({ name }) => name === mechanism.toLowerCase())?.Login;

function Certificates({ at }: FormProps) {
  const [verifies = true, setVerifies] = useValue<boolean>(at("tls", "verify"));
  const pem = { rows: 3, isCode: true, placeholder: "-----BEGIN …" };
  return (
    <More title="Certificates">
      <Text {...pem} label="CA certificate" path={at("tls", "ca")} hint="Only for a private authority." />
      <Beside>
        <Text {...pem} label="Client certificate" path={at("tls", "cert")} />
        <Text {...pem} label="Client key" path={at("tls", "key")} />
      </Beside>
      <Text label="Key passphrase" path={at("tls", "passphrase")} hint="Only for an encrypted key." isSecret />
      <Checkbox checked={verifies} onChange={setVerifies}>
        Verify the brokers' certificates
      </Checkbox>
    </More>
  );
}

export function KafkaSecurity(props: FormProps) {
  const { at } = props;
  const [sasl, setSasl] = useValue<{ mechanism: string }>(at("sasl"));
  const [tls, setTls] = useValue<unknown>(at("tls"));
  const Login = sasl && loginFor(sasl.mechanism);
  function choose(protocol: string): void {
    setSasl(protocol.startsWith("SASL") ? (sasl ?? { mechanism: MECHANISMS[0].name }) : undefined);
    setTls(protocol.endsWith("SSL") ? tls || true : undefined);
  }
  // One login's keys are unknown to another.
  const chooseMechanism = (mechanism: string) => setSasl({ ...(loginFor(mechanism) === Login && sasl), mechanism });
  const protocol = `${sasl ? "SASL_" : ""}${tls ? "SSL" : "PLAINTEXT"}`;
  const mechanisms = MECHANISMS.map(({ name }): Option => [name, name.toUpperCase()]);
  return (
    <>
      <Beside>
        <SelectInput label="Security protocol" options={PROTOCOLS} value={protocol} onChange={choose} />
        {sasl && (
          <SelectInput label="SASL mechanism" options={mechanisms} value={sasl.mechanism} onChange={chooseMechanism} />
        )}
      </Beside>
      {Login && <Login {...props} />}
      {Boolean(tls) && <Certificates {...props} />}
    </>
  );
}
