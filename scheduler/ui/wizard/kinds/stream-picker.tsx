import { Failure, Notice } from "../../parts/notice.tsx";
import { useLoaded } from "../../requests.ts";
import { Checkbox, type Option, SelectInput } from "../controls/choice.tsx";
import { Waiting } from "../controls/layout.tsx";
import { listOf, type Some } from "../state/draft.ts";
import { type Path, withValue } from "../state/paths.ts";
import { type Editor, useEditor, useValue } from "../state/progress.ts";
import { bareSources, listStreams } from "./kind.ts";

type Entry = { name: string; namespace?: string; cursor?: string };

const labelOf = ({ name, namespace }: Entry) => (namespace ? `${namespace}.${name}` : name);
const covers = (entry: Entry, stream: Entry) =>
  entry.name === stream.name && (!entry.namespace || !stream.namespace || entry.namespace === stream.namespace);

const MODES = { append: "Adds new rows", dedupe: "Keeps each key's latest row", overwrite: "Replaced on each run" };

/** All that a source has, whatever its list at `path` picks. */
export async function listAllStreams(editor: Editor, index: number, path: Path) {
  const pipeline = withValue(bareSources(editor), path, undefined);
  const { name } = pipeline.sources[index];
  const streams = (await listStreams(pipeline)).filter(({ source }) => source === name);
  // With no destination, a stream's table is its own name. Only namesakes need the namespace that their id holds.
  return streams.map(({ id, table, mode, fields }) => {
    const hasNamesake = streams.some((other) => other.table === table && other.id !== id);
    const entry: Entry = {
      name: table,
      ...(hasNamesake && { namespace: id.slice(name.length + 1, -table.length - 1) }),
    };
    return { entry, mode, fields };
  });
}

export function StreamPicker(props: { index: number; path: Path; noun: string; offersCursor?: boolean }) {
  const { index, path, noun } = props;
  const editor = useEditor();
  const { value: streams, error } = useLoaded(() => listAllStreams(editor, index, path), index);
  const [listed, setListed] = useValue<Some<string | Entry>>(path);
  if (!streams) return error ? <Failure error={error} /> : <Waiting>Listing the {noun}…</Waiting>;
  if (streams.length === 0) return <Notice level="warning">This source has no {noun}.</Notice>;
  const offered = streams.map(({ entry }) => entry);
  const entries = listOf(listed ?? offered).map(
    (entry): Entry => (typeof entry === "string" ? { name: entry } : entry),
  );
  const save = (all: Entry[]) => setListed(all.map((entry) => (Object.keys(entry).length > 1 ? entry : entry.name)));
  const unknown = entries.filter((entry) => !offered.some((stream) => covers(entry, stream)));
  function rowOf(offer: Entry) {
    const name = labelOf(offer);
    const stream = streams?.find((other) => other.entry === offer);
    const entry = entries.find((other) => covers(other, offer));
    const toggle = () => save(entry ? entries.filter((other) => other !== entry) : [...entries, offer]);
    const setCursor = (cursor: string) =>
      save(entries.map((other) => (other === entry ? withValue(other, ["cursor"], cursor || undefined) : other)));
    const cursors = (stream?.fields ?? []).map((field): Option => [field.name, `Changes, by ${field.name}`]);
    return (
      <li key={name} class="field-row">
        <Checkbox checked={Boolean(entry)} onChange={toggle}>
          <code>{name}</code>
        </Checkbox>
        {props.offersCursor ? (
          <SelectInput
            label={`What each run reads of ${name}`}
            hidesLabel
            disabled={!entry}
            options={[["", "Every row, on each run"], ...cursors]}
            value={entry?.cursor ?? ""}
            onChange={setCursor}
          />
        ) : (
          <small>{stream && MODES[stream.mode]}</small>
        )}
      </li>
    );
  }
  return (
    <>
      <Checkbox checked={!listed} onChange={(wantsAll) => setListed(wantsAll ? undefined : [])}>
        All {noun}, and those that are added later
      </Checkbox>
      {entries.length === 0 && <Notice level="info">Choose at least one.</Notice>}
      <ul class="field-rows">{[...offered, ...unknown].map(rowOf)}</ul>
    </>
  );
}
