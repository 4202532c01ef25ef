import { Radio } from "lucide-preact";
import { HIDDEN } from "../../../../spec/api/hidden.ts";
import { api } from "../../api.ts";
import { Failure, Notice } from "../../parts/notice.tsx";
import { useLoaded } from "../../requests.ts";
import { type Option, Select, SelectInput } from "../controls/choice.tsx";
import { Beside } from "../controls/layout.tsx";
import { COMMA_LIST, type Notation, Text } from "../controls/text.tsx";
import { type Source, sideOf } from "../state/draft.ts";
import { valueAt } from "../state/paths.ts";
import { type Editor, useEditor, useValue } from "../state/progress.ts";
import { KafkaFormat } from "./kafka-format.tsx";
import { KafkaSecurity } from "./kafka-security.tsx";
import { bareSources, type FormProps, type SourceKind } from "./kind.ts";

const STARTS: Option[] = [
  ["earliest", "The oldest event"],
  ["latest", "New events only"],
  ["timestamp", "A point in time"],
  ["group", "A consumer group's offsets"],
];

const SIDE_HINTS = {
  left: "The events, such as orders. Each gives one row.",
  right: "What is looked up for them, such as users.",
};

/** The keys that say how to reach a cluster, and not what to read from it. */
export function clusterOf({ kafka }: Source) {
  const { brokers, sasl, tls } = Object(kafka);
  return { brokers, sasl, tls };
}

/** A saved secret or variable is kept only with all of its connection, of which the schemas' home is a part. */
function connectionOf(source: Source) {
  const cluster = clusterOf(source);
  const { format, registry, schema_file } = Object(source.kafka);
  const needsSaved = [HIDDEN, "${"].some((mark) => JSON.stringify(cluster).includes(mark));
  return needsSaved ? { ...cluster, format, registry, schema_file } : cluster;
}

function listTopics(editor: Editor, index: number) {
  const { name, sources } = bareSources(editor);
  const connections = sources.map((source) => (source.kafka ? { ...source, kafka: connectionOf(source) } : source));
  return api("POST /explore/topics", {
    body: { pipeline: { name, sources: connections }, source: sources[index].name },
  });
}

const Connection = (props: FormProps) => (
  <>
    <Text
      label="Brokers"
      path={props.at("brokers")}
      notation={COMMA_LIST}
      placeholder="host:9092"
      hint="One is enough. Put commas between several."
      required
    />
    <KafkaSecurity {...props} />
  </>
);

function Start({ at }: FormProps) {
  const [start = "earliest", setStart] = useValue<string | object>(at("start"));
  const choice = typeof start === "string" ? start : Object.keys(start)[0];
  const choose = (chosen: string) => setStart(["timestamp", "group"].includes(chosen) ? { [chosen]: "" } : chosen);
  const notation: Notation = {
    read: (text) => ({ [choice]: text }),
    write: (value) => String(valueAt(value, [choice])),
  };
  const detail = { path: at("start"), notation, required: true };
  const hint = useEditor().isEditing ? "A pipeline that has run goes on from where it is." : undefined;
  return (
    <Beside>
      <SelectInput label="Start from" hint={hint} options={STARTS} value={choice} onChange={choose} />
      {choice === "timestamp" && (
        <Text {...detail} label="Time" hint="With its zone, or a date alone." placeholder="2026-01-31T12:00:00Z" />
      )}
      {choice === "group" && <Text {...detail} label="Consumer group" />}
    </Beside>
  );
}

function Selection(props: FormProps) {
  const editor = useEditor();
  const { value: topics, error } = useLoaded(() => listTopics(editor, props.index), props.index);
  const options = (topics ?? []).map(
    ({ name, partitions }): Option => [name, `${name} (${partitions} partition${partitions === 1 ? "" : "s"})`],
  );
  const side = sideOf(editor.draft, props.source);
  return (
    <>
      <Failure error={error} />
      {topics?.length === 0 && <Notice level="warning">This cluster has no topic that this user may see.</Notice>}
      <Select
        label="Topic"
        path={props.at("topic")}
        hint={side && SIDE_HINTS[side]}
        options={[["", topics || error ? "Choose a topic" : "Listing the topics…"], ...options]}
        required
      />
      <Start {...props} />
      <KafkaFormat {...props} />
    </>
  );
}

export const kafka: SourceKind = {
  key: "kafka",
  label: "Kafka",
  summary: "One topic, as it flows",
  icon: Radio,
  Connection,
  Selection,
  selection: { name: "Topic", title: "Choose what to read", intro: "Weir reads a few events to learn their shape." },
  test: listTopics,
  subjectOf: (source) => valueAt(source, ["kafka", "topic"]) as string | undefined,
  metaFields: ["_kafka.key", "_kafka.timestamp", "_kafka.partition", "_kafka.offset", "_kafka.topic"],
  isContinuous: true,
};
