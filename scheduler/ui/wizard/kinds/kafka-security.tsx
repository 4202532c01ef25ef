import { Checkbox, type Option, Select, SelectInput } from "../controls/choice.tsx";
import { Beside, More } from "../controls/layout.tsx";
import { Text } from "../controls/text.tsx";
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

const MECHANISMS = [
  { name: "plain", Login: PasswordLogin },
  { name: "scram-sha-256", Login: PasswordLogin },
  { name: "scram-sha-512", Login: PasswordLogin },
];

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
  function choose(protocol: string): void {
    setSasl(protocol.startsWith("SASL") ? (sasl ?? { mechanism: MECHANISMS[0].name }) : undefined);
    setTls(protocol.endsWith("SSL") ? tls || true : undefined);
  }
  const protocol = `${sasl ? "SASL_" : ""}${tls ? "SSL" : "PLAINTEXT"}`;
  const Login = MECHANISMS.find(({ name }) => name === sasl?.mechanism.toLowerCase())?.Login;
  const mechanisms = MECHANISMS.map(({ name }): Option => [name, name.toUpperCase()]);
  return (
    <>
      <Beside>
        <SelectInput label="Security protocol" options={PROTOCOLS} value={protocol} onChange={choose} />
        {sasl && <Select label="SASL mechanism" path={at("sasl", "mechanism")} options={mechanisms} />}
      </Beside>
      {Login && <Login {...props} />}
      {Boolean(tls) && <Certificates {...props} />}
    </>
  );
}
