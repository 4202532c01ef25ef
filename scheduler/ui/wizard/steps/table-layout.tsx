import { type Option, plainOptions, Select, SelectInput } from "../controls/choice.tsx";
import { KeyPicker } from "../controls/key-picker.tsx";
import { Beside } from "../controls/layout.tsx";
import { COMMA_LIST, Text } from "../controls/text.tsx";
import { kindOf } from "../kinds/kinds.ts";
import { useEditor } from "../state/progress.ts";

const APPEND = "MergeTree: keep every row";
const DEDUPE: Option = ["dedupe", "ReplacingMergeTree: keep each key's latest row"];
const OVERWRITE: Option = ["overwrite", "MergeTree, replaced on each run"];

/** The engine and the order of a table that Weir makes. */
export function TableLayout({ fields }: { fields: string[] }) {
  const { draft, set } = useEditor();
  const { engine, mode = engine === "ReplacingMergeTree" ? "dedupe" : "" } = draft.destination;
  const { hasCatalog, isContinuous } = kindOf(draft.sources[0]);
  const at = (key: string) => ["destination", key];
  const appending: Option[] = hasCatalog
    ? [
        ["", "What suits each table"],
        ["append", APPEND],
      ]
    : [[mode === "append" ? mode : "", APPEND]];
  function choose(chosen: string): void {
    for (const key of ["engine", "primary_key", "cursor"]) set(at(key), undefined);
    set(at("mode"), chosen || undefined);
    if (chosen === "dedupe" && draft.join) set(at("cursor"), "_kafka.offset");
  }
  return (
    <>
      <SelectInput
        label="Engine"
        path={at("mode")}
        options={[...appending, DEDUPE, ...(isContinuous ? [] : [OVERWRITE])]}
        value={mode}
        onChange={choose}
      />
      {mode === "dedupe" && !hasCatalog && (
        <>
          <KeyPicker label="Primary key" path={at("primary_key")} fields={fields} />
          <Select
            label="The latest row is"
            path={at("cursor")}
            options={[
              ["", "The last one read"],
              ...plainOptions(fields).map(([field]): Option => [field, `The one with the highest ${field}`]),
            ]}
          />
        </>
      )}
      <Beside>
        <Text
          label="Order by"
          path={at("order_by")}
          notation={COMMA_LIST}
          placeholder={mode === "dedupe" ? "The primary key" : "Arrival"}
          hint="The columns that you filter by most."
          suggestions={fields}
        />
        <Text
          label="Partition by"
          path={at("partition_by")}
          placeholder="None"
          hint="Such as `toYYYYMM(created_at)`."
        />
      </Beside>
    </>
  );
}
