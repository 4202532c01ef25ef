import { Telescope, Webhook } from "lucide-preact";
import { CodeBlock } from "../../parts/code-block.tsx";
import { type Option, Select } from "../controls/choice.tsx";
import { More } from "../controls/layout.tsx";
import { Text, WHOLE_NUMBER } from "../controls/text.tsx";
import type { Source } from "../state/draft.ts";
import { valueAt } from "../state/paths.ts";
import { useEditor } from "../state/progress.ts";
import { bareSources, type FormProps, listStreams, type SourceKind } from "./kind.ts";

const SIGNALS: Option[] = [
  ["", "Choose…"],
  ["logs", "Logs"],
  ["traces", "Traces"],
  ["metrics", "Metrics"],
];

const signalOf = (source: Source) => valueAt(source, ["otlp", "signal"]) as string | undefined;

function Address({ source, at }: FormProps) {
  const { draft, isEditing } = useEditor();
  const name = draft.name ?? "NAME";
  const url = `${location.origin}/ingest/${name}`;
  return (
    <>
      <Text label="Pipeline name" path={["name"]} hint="It is part of the address." disabled={isEditing} required />
      <CodeBlock title={source.otlp ? "OTLP/HTTP endpoint" : "POST events to"} text={url} />
      <p class="muted">
        The address works once the pipeline is deployed. If the server has a token, senders give it as a Bearer token.
        {Boolean(source.otlp) &&
          ` For gRPC, use the server's gRPC port, 4317 by default, and the header x-weir-pipeline: ${name}.`}
      </p>
      <More title="Buffer">
        <Text
          label="Buffer size in MiB"
          path={at("buffer_mb")}
          notation={WHOLE_NUMBER}
          placeholder="1024"
          hint="How much may wait, compressed, while the pipeline is paused or behind. Then senders are told to retry."
        />
      </More>
    </>
  );
}

const PUSHED = {
  Selection: () => null,
  test: (editor) => listStreams(bareSources(editor)),
  metaFields: ["_push.received_at", "_push.hash"],
  isContinuous: true,
} satisfies Partial<SourceKind>;

export const http: SourceKind = {
  ...PUSHED,
  key: "http",
  label: "HTTP",
  summary: "JSON from Fluent Bit, Vector or your code",
  icon: Webhook,
  Connection: Address,
  selection: { name: "Sample", title: "Show an event", intro: "The next steps try their settings on it." },
  subjectOf: () => "events",
};

export const otlp: SourceKind = {
  ...PUSHED,
  key: "otlp",
  label: "OpenTelemetry",
  summary: "Logs, traces or metrics",
  icon: Telescope,
  Connection: (props) => (
    <>
      <Select label="Signal" path={props.at("signal")} options={SIGNALS} required />
      <Address {...props} />
    </>
  ),
  selection: {
    name: "Sample",
    title: "See what a record looks like",
    intro: "Each log record, span or data point becomes one. Unless some are waiting to be loaded, this is an example.",
  },
  dedupKey: "_push.hash",
  subjectOf: (source) => signalOf(source) && `otel_${signalOf(source)}`,
};
