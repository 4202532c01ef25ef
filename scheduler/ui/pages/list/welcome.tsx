import { ArrowRight, CopyMinus, FileUp, Plus, Radio, Table2 } from "lucide-preact";
import { linkTo } from "../../place.ts";

export function Welcome() {
  return (
    <div class="card blank welcome">
      <div class="welcome-sketch" aria-hidden="true">
        <span>
          <Radio /> Source
        </span>
        <ArrowRight />
        <span>
          <CopyMinus /> Dedup
        </span>
        <ArrowRight />
        <span>
          <Table2 /> ClickHouse
        </span>
      </div>
      <h2>Make your first pipeline</h2>
      <p class="muted">
        Load a Kafka topic, Postgres tables, files or an Airbyte source into ClickHouse: typed, without duplicates,
        exactly once. Each step shows its effect on your own records.
      </p>
      <div class="row">
        <a class="button primary" href={linkTo("new")}>
          <Plus aria-hidden="true" /> Create a pipeline
        </a>
        <a class="button" href={linkTo("import")}>
          <FileUp aria-hidden="true" /> Import from GlassFlow
        </a>
      </div>
    </div>
  );
}
