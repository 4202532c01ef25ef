import { CodeBlock } from "../../parts/code-block.tsx";
import { Notice } from "../../parts/notice.tsx";
import { Radios } from "../controls/choice.tsx";
import { useNote } from "../controls/labelled.tsx";
import { EachSource } from "../controls/layout.tsx";
import { Text } from "../controls/text.tsx";
import { BLANK_GROUP, GroupEditor } from "../filter/builder.tsx";
import { expressionOf, type Group } from "../filter/conditions.ts";
import { Preview } from "../preview/preview.tsx";
import { loadOutcome, useOutcome, useSamples } from "../preview/requests.ts";
import { type Field, sourceFields } from "../preview/samples.ts";
import { useEditor, useValue } from "../state/progress.ts";
import { Frame } from "./frame.tsx";

const WAYS = [
  { value: "built", label: "Conditions" },
  { value: "typed", label: "Expression" },
];

function SourceFilter({ index, fields }: { index: number; fields: Field[] }) {
  const { builders, update } = useEditor();
  const path = ["sources", index, "filter"];
  const [filter, setFilter] = useValue<string>(path);
  const { note } = useNote({ path });
  // A saved filter has no conditions to show, only its text.
  const builder = builders[index] ?? { group: BLANK_GROUP, isTyped: filter !== undefined };
  const keep = (changes: Partial<typeof builder>) =>
    update({ builders: { ...builders, [index]: { ...builder, ...changes } } });
  function build(group: Group): void {
    keep({ group });
    setFilter(expressionOf(group));
  }
  // Each way keeps its own filter, so that a look at the other loses nothing.
  function chooseWay(way: string): void {
    const built = expressionOf(builder.group);
    if (way === "typed") keep({ isTyped: true });
    else keep({ isTyped: false, typed: filter === built ? undefined : filter });
    setFilter(way === "typed" ? (builder.typed ?? built) : built);
  }
  const way = builder.isTyped ? "typed" : "built";
  return (
    <>
      <Radios label="How to write the filter" look="segments" options={WAYS} value={way} onChange={chooseWay} />
      {builder.isTyped ? (
        <Text
          label="Keep a record if"
          path={path}
          placeholder={'amount > 0 and status != "test"'}
          hint="Use `==`, `!=`, `<`, `>`, `in`, `contains`, `matches`, `and`, `or` and `not`. Text goes in quotes."
          rows={4}
          isCode
        />
      ) : (
        <>
          <GroupEditor member={builder.group} fields={fields} onChange={build} />
          {filter && <CodeBlock title="As an expression" text={filter} />}
          {note}
        </>
      )}
    </>
  );
}

export function FilterStep() {
  const editor = useEditor();
  const { draft, set, update } = editor;
  const samples = useSamples().value;
  const outcome = useOutcome("filter");
  function clear(): void {
    for (const index of draft.sources.keys()) set(["sources", index, "filter"], undefined);
    update({ builders: {} });
  }
  return (
    <Frame
      title="Keep only some records"
      intro="A record is kept if it meets the conditions. With none, all are kept."
      check={() => loadOutcome(editor, "filter")}
      skip={{ hasSettings: draft.sources.some(({ filter }) => filter !== undefined), clear }}
      liveError={outcome.error}
      aside={<Preview streams={outcome} focus={["filter"]} />}
    >
      {samples?.some((streams) => streams.length > 1) && (
        <Notice level="warning">
          The filter applies to every table of its source. A condition on a field that a table lacks may drop all of
          that table's rows.
        </Notice>
      )}
      <EachSource>
        {(source, index) => <SourceFilter index={index} fields={sourceFields(source, samples?.[index])} />}
      </EachSource>
    </Frame>
  );
}
