import { type Option, Select, SelectInput } from "../controls/choice.tsx";
import { Beside, More } from "../controls/layout.tsx";
import { Text } from "../controls/text.tsx";
import { useValue } from "../state/progress.ts";
import { AllowedNotice, useAllowed } from "./allowed.tsx";
import type { FormProps } from "./kind.ts";

const FORMATS: Option[] = [
  ["json", "JSON"],
  ["registry", "From a schema registry"],
  ["avro", "Avro, from a schema file"],
  ["protobuf", "Protobuf, from a schema file"],
  ["json_schema", "JSON Schema, from a schema file"],
];

const ENVELOPES: Option[] = [
  ["", "None"],
  ["debezium", "Debezium change events"],
];

function Registry({ at }: FormProps) {
  return (
    <>
      <Text
        label="Registry URL"
        path={at("registry", "url")}
        placeholder="https://host:8081"
        hint="Each message names its schema: Avro, Protobuf or JSON Schema."
        required
      />
      <Beside>
        <Text label="Registry username" path={at("registry", "username")} hint="Or its API key, if it needs one." />
        <Text label="Registry password" path={at("registry", "password")} isSecret />
      </Beside>
      <More title="Registry certificate">
        <Text
          label="Registry CA"
          path={at("registry", "tls", "ca")}
          hint="Only for a private authority."
          rows={3}
          isCode
        />
      </More>
    </>
  );
}

function SchemaFile({ at, format }: FormProps & { format: string }) {
  return (
    <>
      <AllowedNotice what="paths" allowed={useAllowed("paths")} />
      <Text label="Schema file" path={at("schema_file")} hint="An absolute path on the server." required />
      {format === "protobuf" && <Text label="Message" path={at("message")} hint="Its name, if the file has several." />}
    </>
  );
}

export function KafkaFormat(props: FormProps) {
  const { at } = props;
  const [kafka = {}, setKafka] = useValue<Record<string, unknown>>(at());
  const choice = kafka.registry ? "registry" : String(kafka.format ?? "json");
  function choose(chosen: string): void {
    const { format, registry, schema_file, message, framing, ...rest } = kafka;
    setKafka({
      ...rest,
      ...(chosen === "registry" ? { registry: { url: "" } } : chosen !== "json" && { format: chosen }),
    });
  }
  const hint = kafka.unwrap ? "To apply updates and deletes, give the table a primary key." : undefined;
  return (
    <>
      <Beside>
        <SelectInput label="Format" options={FORMATS} value={choice} onChange={choose} />
        <Select label="Envelope" path={at("unwrap")} options={ENVELOPES} hint={hint} />
      </Beside>
      {choice === "registry" ? <Registry {...props} /> : choice !== "json" && <SchemaFile {...props} format={choice} />}
    </>
  );
}
