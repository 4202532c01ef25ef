import { HardDrive, Server } from "lucide-preact";
import { Checkbox, type Option, Radios, Select } from "../controls/choice.tsx";
import { Beside, More } from "../controls/layout.tsx";
import { Text, WHOLE_NUMBER } from "../controls/text.tsx";
import { useEditor, useValue } from "../state/progress.ts";

const PLACES = [
  { value: "server", label: "Your server", summary: "Self-managed, or ClickHouse Cloud", icon: Server },
  { value: "embedded", label: "Built in", summary: "Inside Weir, with nothing to set up", icon: HardDrive },
];
const PROTOCOLS: Option[] = [
  ["", "By the port"],
  ["https", "HTTPS"],
  ["http", "HTTP"],
];

const at = (...keys: string[]) => ["destination", "clickhouse", ...keys];

function Address() {
  const [verifies = true, setVerifies] = useValue<boolean>(at("tls", "verify"));
  return (
    <>
      <Beside>
        <Text label="Host" path={at("host")} placeholder="clickhouse.example.com" required />
        <Text label="Port" path={at("port")} notation={WHOLE_NUMBER} placeholder="8443 for HTTPS, 8123 for HTTP" />
      </Beside>
      <Beside>
        <Text label="Username" path={at("username")} placeholder="default" />
        <Text label="Password" path={at("password")} isSecret />
      </Beside>
      <More title="Protocol, certificate and cluster">
        <Beside>
          <Select label="Protocol" path={at("protocol")} options={PROTOCOLS} />
          <Text label="Cluster" path={at("cluster")} placeholder="None" />
        </Beside>
        <Text label="CA certificate" path={at("tls", "ca")} placeholder="-----BEGIN …" rows={3} isCode />
        <Checkbox checked={verifies} onChange={setVerifies}>
          Verify the server's certificate
        </Checkbox>
      </More>
    </>
  );
}

export function ClickHouseServer() {
  const { draft, shelvedClickHouse = {}, set, update } = useEditor();
  const { clickhouse } = draft.destination;
  const place = clickhouse === "embedded" ? "embedded" : "server";
  function choose(chosen: string): void {
    if (clickhouse !== "embedded") update({ shelvedClickHouse: clickhouse, testedClickHouse: "embedded" });
    set(at(), chosen === "embedded" ? chosen : shelvedClickHouse);
  }
  return (
    <>
      <Radios label="Which ClickHouse" look="tiles" options={PLACES} value={place} onChange={choose} />
      {place === "server" && <Address />}
    </>
  );
}
