import { plainOptions, SelectInput } from "../controls/choice.tsx";
import { FieldRow, FieldRows } from "../controls/field-row.tsx";
import { kindOf } from "../kinds/kinds.ts";
import type { Streams } from "../preview/requests.ts";
import { unlessEmpty } from "../state/draft.ts";
import { withValue } from "../state/paths.ts";
import { useEditor } from "../state/progress.ts";

/** Which field fills each column of a table that exists. Only what the user changes goes into the document. */
export function ColumnMapping({ stream, fields }: { stream: Streams[number]; fields: string[] }) {
  const { draft, set } = useEditor();
  const { columns: listed = [] } = draft.destination;
  const options = plainOptions([...fields, ...kindOf(draft.sources[0]).metaFields]);
  function choose(name: string, from: string): void {
    const entry = withValue(listed.find((column) => column.name === name) ?? { name }, ["from"], from || undefined);
    const others = listed.filter((column) => column.name !== name);
    set(["destination", "columns"], unlessEmpty(Object.keys(entry).length > 1 ? [...others, entry] : others));
  }
  const automatic = (field: string) => (fields.includes(field) ? `${field} (matched)` : "Nothing: its default");
  return (
    <FieldRows headings={["Column", "Filled from"]}>
      {stream.columns.map(({ name, type, field }) => {
        const index = listed.findIndex((column) => column.name === name);
        const from = listed[index]?.from;
        return (
          <FieldRow key={name} name={name} detail={type}>
            <SelectInput
              label={`Field for ${name}`}
              hidesLabel
              path={["destination", "columns", index]}
              options={[["", from ? "Match by name" : automatic(field)], ...options]}
              value={from ?? ""}
              onChange={(chosen) => choose(name, chosen)}
            />
          </FieldRow>
        );
      })}
    </FieldRows>
  );
}
