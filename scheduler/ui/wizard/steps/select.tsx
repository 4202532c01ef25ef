import { EachSource } from "../controls/layout.tsx";
import { TextInput } from "../controls/text.tsx";
import { bareSources, listStreams } from "../kinds/kind.ts";
import { formProps, kindOf } from "../kinds/kinds.ts";
import { Preview } from "../preview/preview.tsx";
import { loadSamples, pastedFor, type Streams, useSamples } from "../preview/requests.ts";
import { hasRecords } from "../preview/samples.ts";
import type { Source } from "../state/draft.ts";
import { type Editor, refusal, useEditor } from "../state/progress.ts";
import { Frame } from "./frame.tsx";

const pastePath = (source: Source) => ["samples", source.name];

function Paste({ source, sample = [] }: { source: Source; sample: Streams | undefined }) {
  const editor = useEditor();
  const { isContinuous, subjectOf } = kindOf(source);
  const text = pastedFor(editor, source);
  const isBlank = sample.length > 0 && !hasRecords(sample);
  if (!isContinuous || !(isBlank || Object.hasOwn(editor.pasted, subjectOf(source) ?? ""))) return null;
  return (
    <TextInput
      label="Sample event"
      path={pastePath(source)}
      hint="There is no JSON event to read here yet. Paste one, or one on each line. It is never loaded into the table."
      placeholder={'{ "id": 1, "amount": 9.5 }'}
      rows={5}
      isCode
      value={text}
      onInput={(typed) => editor.update({ pasted: { ...editor.pasted, [subjectOf(source) ?? ""]: typed } })}
    />
  );
}

async function check(editor: Editor): Promise<void> {
  await listStreams(bareSources(editor));
  const samples = await loadSamples(editor);
  const blank = editor.draft.sources.find(
    (source, index) => kindOf(source).isContinuous && !hasRecords(samples[index]),
  );
  if (blank && !editor.isEditing)
    throw refusal(
      pastePath(blank),
      'Paste an event as a JSON object, such as { "id": 1 }, so that Weir knows its fields.',
    );
}

export function SelectStep() {
  const editor = useEditor();
  const samples = useSamples();
  const { title, intro } = kindOf(editor.draft.sources[0]).selection;
  return (
    <Frame
      title={title}
      intro={intro}
      check={() => check(editor)}
      aside={<Preview title="Sample" streams={{ ...samples, value: samples.value?.flat() }} />}
    >
      <EachSource>
        {(source, index) => {
          const { Selection } = kindOf(source);
          return (
            <>
              <Selection {...formProps(source, index)} />
              <Paste source={source} sample={samples.value?.[index]} />
            </>
          );
        }}
      </EachSource>
    </Frame>
  );
}
