import type { ReplyOf } from "../../../../spec/api/routes.ts";
import { api } from "../../api.ts";
import { Failure, Notice } from "../../parts/notice.tsx";
import { type Option, Radios, Select } from "../controls/choice.tsx";
import { Beside, More, Section, Waiting } from "../controls/layout.tsx";
import { Duration, Text, WHOLE_NUMBER } from "../controls/text.tsx";
import { kindOf } from "../kinds/kinds.ts";
import { Preview } from "../preview/preview.tsx";
import { loadOutcome, type Streams, useOutcome } from "../preview/requests.ts";
import { fieldsOf, namesOf } from "../preview/samples.ts";
import { type Editor, isClickHouseTested, useEditor } from "../state/progress.ts";
import { useLive } from "../state/use-live.ts";
import { ClickHouseServer } from "./clickhouse-server.tsx";
import { ColumnMapping } from "./column-mapping.tsx";
import { Frame } from "./frame.tsx";
import { TableLayout } from "./table-layout.tsx";

const OWNERS = [
  { value: "new", label: "A new table" },
  { value: "existing", label: "An existing table" },
];
/** They are about one table, and say nothing of another. */
const LAYOUT_KEYS = ["engine", "mode", "primary_key", "cursor", "order_by", "partition_by", "ttl", "columns"];

const at = (...keys: string[]) => ["destination", ...keys];

function explore({ draft, isEditing }: Editor) {
  const { clickhouse, database } = draft.destination;
  const pipeline = { name: isEditing ? draft.name : undefined, destination: { clickhouse, database } };
  return api("POST /explore/clickhouse", { body: { pipeline } });
}

function TableChoice({ catalog, streams = [] }: { catalog: ReplyOf<"exploreClickHouse">; streams?: Streams }) {
  const { draft, isEditing, usesExistingTable, set, update } = useEditor();
  const fields = namesOf(fieldsOf(useOutcome("transform").value));
  const [first] = draft.sources;
  const { hasCatalog } = kindOf(first);
  const { tables } = catalog;
  const exists = tables.some(({ name }) => name === draft.destination.table);
  function chooseOwner(owner: string): void {
    for (const key of LAYOUT_KEYS) set(at(key), undefined);
    if (owner === "new") set(at("table"), first.name);
    else if (!exists) set(at("table"), undefined);
    update({ usesExistingTable: owner === "existing" });
  }
  const options = tables.map(({ name, engine }): Option => [name, `${name} (${engine})`]);
  const owner = usesExistingTable ? "existing" : "new";
  const mapped = exists && streams.length === 1 && streams[0].columns.length > 0 && (
    <ColumnMapping stream={streams[0]} fields={fields} />
  );
  return (
    <>
      {!hasCatalog && !isEditing && (
        <Radios label="Which table" look="segments" options={OWNERS} value={owner} onChange={chooseOwner} />
      )}
      <Beside>
        <Text label="Database" path={at("database")} placeholder="default" suggestions={catalog.databases} />
        {usesExistingTable ? (
          <Select
            label="Table"
            path={at("table")}
            options={[["", options.length > 0 ? "Choose a table" : "This database has no tables"], ...options]}
            required
          />
        ) : (
          <Text
            label="Table"
            path={at("table")}
            placeholder="{stream}"
            hint={hasCatalog ? "`{stream}` stands for each one's own name." : undefined}
          />
        )}
      </Beside>
      {exists && !usesExistingTable && !isEditing && (
        <Notice level="warning">This table exists already, so the rows would be added to it.</Notice>
      )}
      {usesExistingTable ? mapped : <TableLayout fields={fields} />}
      {isEditing && mapped && <More title="Columns">{mapped}</More>}
    </>
  );
}

function Table({ streams }: { streams?: Streams }) {
  const editor = useEditor();
  const { clickhouse, database } = editor.draft.destination;
  const { value: catalog, error } = useLive(() => explore(editor), [clickhouse, database]);
  if (!catalog) return error ? <Failure error={error} /> : <Waiting>Listing the tables…</Waiting>;
  return (
    <>
      <Notice level="ok">Connected to ClickHouse {catalog.version}.</Notice>
      <Section title="Table">
        <TableChoice catalog={catalog} streams={streams} />
        <More title="Batches">
          <Beside>
            <Text
              label="Most rows in a batch"
              path={at("batch", "max_rows")}
              notation={WHOLE_NUMBER}
              placeholder="500000"
            />
            <Duration label="Longest wait for a batch" path={at("batch", "max_delay")} placeholder="1s" />
          </Beside>
        </More>
      </Section>
    </>
  );
}

export function TableStep() {
  const editor = useEditor();
  const outcome = useOutcome("table");
  const isTested = isClickHouseTested(editor);
  async function test(): Promise<false> {
    await explore(editor);
    editor.update({ testedClickHouse: editor.draft.destination.clickhouse });
    return false;
  }
  return (
    <Frame
      title="Where should the rows go?"
      intro="Nothing is made or written in ClickHouse before the last step."
      check={isTested ? () => loadOutcome(editor, "table") : test}
      action={isTested ? undefined : { label: "Connect" }}
      liveError={outcome.error}
      aside={<Preview streams={outcome} focus={["row"]} />}
    >
      <ClickHouseServer />
      {isTested && <Table streams={outcome.value} />}
    </Frame>
  );
}
