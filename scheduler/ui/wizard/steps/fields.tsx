import { Adder } from "../controls/adder.tsx";
import { type Option, Select } from "../controls/choice.tsx";
import { FieldRow, FieldRows } from "../controls/field-row.tsx";
import { EachSource, Waiting } from "../controls/layout.tsx";
import { Preview } from "../preview/preview.tsx";
import { loadSamples, type Streams, useSamples } from "../preview/requests.ts";
import { type Field, fieldsOf, sourceFields } from "../preview/samples.ts";
import { useEditor } from "../state/progress.ts";
import { isRemoved, withRemoval } from "../state/removal.ts";
import { Frame } from "./frame.tsx";
import { joinedName } from "./joined-names.ts";

const TYPES: Option[] = Object.entries({
  String: "text",
  "LowCardinality(String)": "few values",
  Int64: "whole number",
  Int32: "whole number",
  UInt64: "never negative",
  Float64: "number",
  "Decimal(38, 9)": "exact number",
  Bool: "true or false",
  Date32: "date",
  "DateTime64(3, 'UTC')": "time",
  "DateTime64(6, 'UTC')": "time",
  UUID: "identifier",
  "Array(String)": "list",
  "Map(String, String)": "object",
}).map(([type, meaning]) => [type, `${type}: ${meaning}`]);

function detected({ type, is_nested, example }: Field): Option {
  if (is_nested) return ["", "Inside its parent"];
  // With no value to go by the preview says String, which need not be the column's type.
  return ["", example ? `${type} (detected)` : "Automatic"];
}

function SourceFields({ index, samples }: { index: number; samples: Streams[] }) {
  const { draft, set } = useEditor();
  const source = draft.sources[index];
  const hintPath = (name: string) => ["sources", index, "fields", name];
  const add = (name: string) =>
    set(hintPath(name), fieldsOf(samples[index]).find((field) => field.name === name)?.type ?? "String");
  return (
    <>
      <FieldRows headings={["Field", "Type"]}>
        {sourceFields(source, samples[index]).map((field) => {
          const { name, isAdded } = field;
          const laterName = joinedName(draft, source, name, samples);
          const isGone = !isAdded && isRemoved(draft.transform, laterName);
          const press = () =>
            isAdded
              ? set(hintPath(name), undefined)
              : set(["transform"], withRemoval(draft.transform, laterName, !isGone));
          return (
            <FieldRow
              key={name}
              name={name}
              detail={isAdded ? "Not in the sample" : (field.example ?? "No value in the sample")}
              isRemoved={isGone}
              onPress={press}
            >
              <Select
                label={`Type of ${name}`}
                hidesLabel
                path={hintPath(name)}
                options={isAdded ? TYPES : [detected(field), ...TYPES]}
                disabled={isGone}
              />
            </FieldRow>
          );
        })}
      </FieldRows>
      <Adder label="Add a field that the sample lacks" onAdd={add} />
    </>
  );
}

export function FieldsStep() {
  const editor = useEditor();
  const samples = useSamples();
  const { value } = samples;
  return (
    <Frame
      title="Check the fields"
      intro="Each becomes a column. Fields that turn up later get columns by themselves."
      check={() => loadSamples(editor)}
      aside={<Preview title="Sample" streams={{ ...samples, value: value?.flat() }} />}
    >
      {value && <EachSource>{(_, index) => <SourceFields index={index} samples={value} />}</EachSource>}
      {!value && samples.isLoading && <Waiting>Reading the fields…</Waiting>}
    </Frame>
  );
}
