import { ArrowRight, Database, FileText, type LucideIcon, Plug, Radio, Telescope, Webhook } from "lucide-preact";
import { type Summary, tableOf } from "./health.ts";

const KINDS: Record<string, { label: string; icon: LucideIcon }> = {
  kafka: { label: "Kafka", icon: Radio },
  file: { label: "Files", icon: FileText },
  postgres: { label: "Postgres", icon: Database },
  airbyte: { label: "Airbyte", icon: Plug },
  http: { label: "HTTP", icon: Webhook },
  otlp: { label: "OTLP", icon: Telescope },
};

export const kindOf = ({ sources }: Summary) =>
  new Set(sources.map(({ kind }) => kind)).size === 1 ? KINDS[sources[0].kind] : { label: "Sources", icon: Plug };

export const subjectsOf = ({ sources, stages }: Summary) =>
  sources.map(({ name, subject }) => subject || name).join(stages.includes("join") ? " + " : ", ");

/** From which sources to which table, on one line. */
export function Route({ pipeline }: { pipeline: Summary }) {
  const subjects = subjectsOf(pipeline);
  return (
    <small class="route">
      <span title={subjects}>
        {kindOf(pipeline).label} · {subjects}
      </span>
      <ArrowRight role="img" aria-label="into" />
      <span>{tableOf(pipeline)}</span>
    </small>
  );
}
